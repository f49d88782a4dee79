//! What components are made from: patched sources, and prebuilt packages of every kind.

mod by_name;
mod checkouts;
mod conda;
mod deb;
mod dependencies;
pub mod package;
mod placeholder;
pub mod release_folder;
mod unpacked;

pub use by_name::pin_all;
pub use checkouts::{Checkouts, SourceFiles, patch_tree};
pub use dependencies::keep_needed;
pub use package::Pinned;
pub use placeholder::files_with_placeholder;
pub use unpacked::{Unpacked, merge};
