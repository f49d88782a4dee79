//! Shipping a verified tree: as a reproducible archive, or as the layers of an image.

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

use std::path::{Path, PathBuf};

use crate::model::elf::Arch;
use crate::model::tree::Tree;
use crate::sys::{Error, Result, environment, files, paths};
pub use archive_file::Archive;
pub use compress::{Codec, Compression};
pub use payload::Sizes;
pub use selection::Selection;
pub use strip::Strip;

/// The last second of the year 9999, where the date format of an image ends.
const LATEST_TIME: u64 = 253_402_300_799;

/// The time to record, in seconds: `SOURCE_DATE_EPOCH`, or else zero. Never the clock's.
fn recorded_time() -> Result<u64> {
    let Some(text) = environment::setting("SOURCE_DATE_EPOCH") else { return Ok(0) };
    text.parse().ok().filter(|time| *time <= LATEST_TIME).ok_or_else(|| {
        let text = paths::show(&text);
        Error::new(format!("SOURCE_DATE_EPOCH is `{text}`, not a number of seconds since 1970"))
    })
}

/// An empty folder passes every rule, and is never what was meant.
fn scan(prefix: &Path, arch: Arch) -> Result<Tree> {
    let tree = Tree::scan(prefix, arch)?;
    if tree.entries().next().is_none() {
        return Err(files::naming(prefix)(Error::new("the folder is empty")));
    }
    Ok(tree)
}

/// Where an output will really be. One inside the tree would become a part of what is shipped.
fn place_outside(tree: &Path, output: &Path) -> Result<PathBuf> {
    let real = files::real_path(output)?;
    if real.starts_with(tree) {
        return Err(files::naming(output)(Error::new("the output must be outside the prefix")));
    }
    Ok(real)
}
