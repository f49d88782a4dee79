//! Prebuilt packages: conda's, Debian's, archives and folders.
//!
//! | Step | Where | Gives |
//! |---|---|---|
//! | pin | `by_name.rs`, `pinned.rs` | each package's file and hash, with nothing downloaded |
//! | unpack | `unpack.rs`, `conda.rs`, `deb.rs` | a folder for each, in the layout of a prefix |
//! | thin out | `dependencies.rs` | only those files of the dependencies that the tree needs |
//! | merge | `unpacked.rs` | one tree for the component |
//!
//! A component's key is made after the first step, so a stored component downloads nothing.

mod by_name;
mod conda;
pub mod deb;
pub mod dependencies;
mod pinned;
pub mod placeholder;
pub mod release_folder;
mod unpack;
mod unpacked;

pub use by_name::pin_all;
pub use pinned::Pinned;
pub use unpack::unpack_file;
pub use unpacked::{Unpacked, merge};
