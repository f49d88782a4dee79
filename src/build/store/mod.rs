//! Installed components by key, in the store and in a remote cache.

mod entry;
mod inputs;
mod provenance;
mod remote;
mod s3;
pub mod usage;

pub use entry::Installed;
pub use inputs::{Facet, Inputs, Reason};
pub use provenance::{Folder, Provenance, Repair};
pub use remote::Remote;
