//! A folder that holds archives where a tree should be, as a download leaves it.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::form::Form;
use crate::format::archive::OF_A_PREFIX;
use crate::format::prose::some_of;
use crate::model::elf;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// How a zip file, a .deb and an RPM start.
const PACKAGES: [&[u8]; 3] = [b"PK\x03\x04", b"!<arch>\ndebian-binary", b"\xed\xab\xee\xdb"];
/// A file of such a name counts whatever it holds: a failed download leaves it empty, or an error page.
const ENDINGS: [&str; 12] =
    ["tar", "tgz", "tbz2", "txz", "tzst", "zip", "7z", "whl", "deb", "rpm", "conda", "run"];
/// A folder with more files than this is no mere download.
const MOST_FILES: usize = 1000;

/// The archives and packages below `root`, unless it shows a sign of being a tree itself: an ELF
/// file, or any other file in one of a prefix's usual folders. In a tree that sign comes at once.
pub fn archives(root: &Path) -> Vec<PathBuf> {
    // What cannot be read is reported by whoever reads the tree.
    let entries =
        walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().flatten();
    let mut found = Vec::new();
    for entry in entries.filter(|entry| entry.path().is_file()).take(MOST_FILES) {
        let (disk, mut head) = (entry.path(), Vec::new());
        let path = disk.strip_prefix(root).unwrap_or(disk);
        if let Ok((file, _)) = files::open(disk) {
            _ = file.take(32).read_to_end(&mut head);
        }
        if head.starts_with(elf::MAGIC) {
            return Vec::new();
        } else if PACKAGES.iter().any(|start| head.starts_with(start))
            || Form::of(disk) != Form::File
            || is_named_like_a_download(path)
            // An installer is a script with an archive at its end.
            || (head.starts_with(b"#!") && files::contains(disk, b"\0").unwrap_or(false))
        {
            found.push(path.to_owned());
        } else if OF_A_PREFIX.iter().any(|folder| path.starts_with(folder)) {
            return Vec::new();
        }
    }
    found
}

/// Other endings may follow, such as `.zst` or `.part`.
pub fn is_named_like_a_download(path: &Path) -> bool {
    let name = paths::name(path).to_ascii_lowercase();
    !OF_A_PREFIX.iter().any(|folder| path.starts_with(folder))
        && name.split('.').skip(1).any(|ending| ENDINGS.contains(&ending))
}

pub fn refuse(archives: &[PathBuf]) -> Result<()> {
    if archives.is_empty() {
        return Ok(());
    }
    let names = some_of(archives.iter().map(show), 3);
    Err(Error::new(format!("it holds no tree, only what is still packed: {names}"))
        .help("name an archive or wheel itself, or unpack it first"))
}

/// Fails for a folder that holds archives and no tree.
pub fn require_opened(root: &Path) -> Result<()> {
    refuse(&archives(root))
}
