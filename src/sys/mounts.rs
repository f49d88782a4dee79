//! Mount points. Removing a folder that contains one would empty what is mounted there.

use std::path::{Path, PathBuf};

use super::{files, paths};

/// A mount point at or below `folder`, whose path has no link in it.
pub fn first_within(folder: &Path) -> Option<PathBuf> {
    let table = files::read(Path::new("/proc/self/mountinfo"), 64 * files::MEGABYTE).ok()?;
    first_in_table(&table, folder)
}

pub fn first_in_table(table: &[u8], folder: &Path) -> Option<PathBuf> {
    let lines = table.split(|byte| *byte == b'\n');
    let points = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    points.map(unescape).filter(|point| point.starts_with(folder)).min()
}

/// The kernel writes a space, tab, newline or backslash as `\` and three octal digits.
pub fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |value, digit| value << 3 | digit & 7));
        bytes.extend(rest);
    }
    paths::from_bytes(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_read_with_their_escapes() {
        assert_eq!(unescape(br"/my\040data\134040"), Path::new(r"/my data\040"));
        assert_eq!(first_within("/proc".as_ref()), Some("/proc".into()));
        assert_eq!(first_within("/pro".as_ref()), None);
    }
}
