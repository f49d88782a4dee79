//! Installed components by key, in the store and in a remote cache.

mod entry;
mod inputs;
mod remote;
mod s3;
pub mod usage;

pub use entry::Installed;
pub use inputs::{Facet, Inputs, Reason};
pub use remote::Remote;
