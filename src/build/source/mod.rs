//! What components are made from: patched sources, and prebuilt packages of every kind.

mod checkouts;
mod conda;
mod deb;
pub mod package;

pub use checkouts::{Checkouts, SourceFiles, patch_tree};
pub use package::{Pinned, Unpacked};
