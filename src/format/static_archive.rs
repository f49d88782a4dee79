//! Whether an `ar` archive is whole.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::sys::files;

const MAGIC: [u8; 8] = *b"!<arch>\n";
const HEADER_SIZE: u64 = 60;

/// False for a file that cannot be opened or is no such archive, as a linker script is not.
pub fn is_cut_short(path: &Path) -> bool {
    let Ok((file, metadata)) = files::open(path) else { return false };
    if read(&file, 0) != Some(MAGIC) {
        return false;
    }
    // Starting there saves reading every header, and shows a cut between two members.
    let indexed = last_indexed_member(&file);
    let mut start = indexed.unwrap_or(MAGIC.len() as u64);
    while start + 1 < metadata.len() || Some(start) == indexed {
        match member_size(&file, start).map(|size| start + HEADER_SIZE + size) {
            Some(end) if end <= metadata.len() => start = end.next_multiple_of(2),
            _ => return true,
        }
    }
    false
}

fn read<const SIZE: usize>(file: &File, offset: u64) -> Option<[u8; SIZE]> {
    let mut bytes = [0; SIZE];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

fn member_size(file: &File, start: u64) -> Option<u64> {
    let [digits @ .., b'`', b'\n'] = read::<12>(file, start + 48)? else { return None };
    str::from_utf8(&digits).ok()?.trim().parse().ok()
}

/// The member `/` holds a count, and then the offset of each symbol's member.
fn last_indexed_member(file: &File) -> Option<u64> {
    let first = MAGIC.len() as u64;
    let number = |index: u64| {
        read(file, first + HEADER_SIZE + 4 * index).map(|own| u64::from(u32::from_be_bytes(own)))
    };
    read(file, first).filter(|name| name == b"/ ")?;
    number(number(0).filter(|count| *count > 0)?)
}
