//! What components are made from: patched checkouts of sources, and prebuilt packages.

mod checkouts;
mod leftovers;
pub mod package;

pub use checkouts::{Checkouts, SourceFiles, missed, patch_tree};
pub use leftovers::{ABOUT_LEFT_OUT, Ages};
pub use package::dependencies::keep_needed;
pub use package::placeholder::files_with_placeholder;
pub use package::{Pinned, Unpacked, merge, pin_all, release_folder};
