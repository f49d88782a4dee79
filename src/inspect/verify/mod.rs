//! The inspector: scan once, resolve once, then let each rule read the result.

mod faults;
mod manylinux;
mod merge;
mod model;
mod options;
pub mod package_files;
pub mod repair;
pub mod resolve;
mod rule;
pub mod rules;
pub mod settings;
pub mod subject;
pub mod survey;
pub mod verdict;
mod wheel;

pub use options::{Options, Profile};
pub use verdict::{verify, verify_tree};
