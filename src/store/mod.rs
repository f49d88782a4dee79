//! The store: its folders and locks, installed components by key, and the remote cache.

mod entry;
mod folders;
mod hashes;
mod inputs;
mod provenance;
mod reads;
mod remote;
mod s3;
pub mod usage;

pub use entry::Installed;
pub use folders::{Area, CACHE_TAG, LAYOUT, Store, tag_as_cache, touch};
pub use hashes::Hashes;
pub use inputs::{Facet, Inputs, Reason};
pub use provenance::{Folder, Provenance, Repair};
pub use reads::{Describe, Question, Reads, UNSTEADY};
pub use remote::Remote;
