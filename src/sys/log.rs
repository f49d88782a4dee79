//! What a child has printed, which may be far more than memory or a report can hold.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::files::MEGABYTE;

/// How much of the end of a log is kept.
pub const LIMIT: usize = 8 * MEGABYTE as usize;
/// The first line of a log that was cut.
pub const CUT: &str = "[stage: the start of this log is left out]\n";

/// The last `limit` bytes, after [`CUT`] if there are more.
pub fn end(mut log: &File, limit: usize) -> io::Result<Vec<u8>> {
    let skipped = log.metadata()?.len().saturating_sub(limit as u64);
    log.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::from(if skipped > 0 { CUT } else { "" });
    log.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// As [`end`], for a log in memory.
pub fn end_of_text(text: &str, limit: usize) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(limit)) {
        0 => text.into(),
        start => [CUT, &text[start..]].concat(),
    }
}
