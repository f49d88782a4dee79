//! Shipping a verified tree: as a reproducible archive, or as the layers of an image.
//!
//! A [`Selection`] leaves files out of the scanned tree, in memory. `payload.rs` turns what is left
//! into items, with a manifest and an SBOM to match. `pack.rs` writes the items as one archive, and
//! `image/` as a layer for each component. The tree on disk is never changed.

mod archive_file;
mod compress;
pub mod image;
mod item;
pub mod pack;
mod payload;
mod sbom;
mod selection;
mod strip;
mod tarball;

pub use archive_file::Archive;
pub use compress::{Codec, Compression};
pub use payload::Sizes;
pub use selection::Selection;
pub use strip::Strip;
