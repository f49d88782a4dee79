//! Shipping a verified tree: as a reproducible archive, or as the layers of an image.

mod compress;
pub mod image;
mod item;
pub mod pack;
mod payload;
mod runtime_only;
mod sbom;
mod strip;
mod tarball;

use std::io;
use std::path::{Path, PathBuf};

use crate::sys::{environment, files, paths};
pub use compress::{Codec, Compression};
pub use payload::Selection;
pub use strip::Strip;

/// The last second of the year 9999, where the date format of an image ends.
const LATEST_TIME: u64 = 253_402_300_799;

/// The time to record, in seconds: `SOURCE_DATE_EPOCH`, or else zero. Never the clock's.
fn recorded_time() -> io::Result<u64> {
    let Some(text) = environment::setting("SOURCE_DATE_EPOCH") else { return Ok(0) };
    text.parse().ok().filter(|time| *time <= LATEST_TIME).ok_or_else(|| {
        let text = paths::show(&text);
        files::invalid(format!("SOURCE_DATE_EPOCH is `{text}`, not a number of seconds since 1970"))
    })
}

/// Where an output will really be. One inside the tree would become a part of what is shipped.
fn place_outside(root: &Path, output: &Path) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(output).map_err(files::naming(output))?;
    let real = absolute.ancestors().find_map(|known| {
        let rest = absolute.strip_prefix(known).ok()?;
        Some(known.canonicalize().ok()?.iter().chain(rest).collect::<PathBuf>())
    });
    match real.filter(|real| !real.starts_with(root)) {
        Some(real) => Ok(real),
        None => Err(files::naming(output)(files::invalid("the output must be outside the prefix"))),
    }
}
