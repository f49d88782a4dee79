//! Shipping a verified tree: as a reproducible archive, or as the layers of an image.
//!
//! [`Edits`] add files to the scanned tree and drop some, and a [`Selection`] chooses among the rest,
//! both in memory. `payload.rs` turns what is left into items, with a manifest and an SBOM to match.
//! `pack.rs` writes the items as one archive, and `image/` as a layer for each component. The tree on
//! disk is never changed.

mod archive_file;
mod compress;
mod edits;
pub mod image;
mod inputs;
mod item;
pub mod pack;
mod payload;
mod sbom;
mod selection;
mod strip;
mod tarball;

pub use archive_file::Archive;
pub use compress::{Codec, Compression};
pub use edits::{Added, Addition, Edits};
pub use inputs::Inputs;
pub use payload::Sizes;
pub use selection::Selection;
pub use strip::Strip;
