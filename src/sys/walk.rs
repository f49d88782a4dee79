//! Listing a folder, in an order that does not depend on the file system.

use std::io;
use std::path::{Path, PathBuf};

use super::{Error, Result};
use crate::sys::{files, paths};

pub const ENTRY_LIMIT: usize = 2_000_000;
pub const DEPTH_LIMIT: usize = 256;

/// What an entry is; no link is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Folder,
    File,
    Link,
    Special,
}

impl FileType {
    fn new(is_dir: bool, is_file: bool, is_symlink: bool) -> Self {
        match (is_dir, is_file, is_symlink) {
            (true, ..) => Self::Folder,
            (_, true, _) => Self::File,
            (.., true) => Self::Link,
            _ => Self::Special,
        }
    }
}

impl From<std::fs::FileType> for FileType {
    fn from(kind: std::fs::FileType) -> Self {
        Self::new(kind.is_dir(), kind.is_file(), kind.is_symlink())
    }
}

impl From<walkdir::FileType> for FileType {
    fn from(kind: walkdir::FileType) -> Self {
        Self::new(kind.is_dir(), kind.is_file(), kind.is_symlink())
    }
}

pub fn too_large(root: &Path) -> Error {
    let cause =
        format!("exceeds the limit of {ENTRY_LIMIT} entries or {DEPTH_LIMIT} nested folders");
    files::naming(root)(Error::new(cause))
}

/// walkdir's own words leave out the cause.
pub fn failure(root: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(root).to_owned();
    files::naming(&path)(io::Error::from(io::Error::from(error).kind()))
}

/// Every entry below `root` in byte order, with its type or the reason it cannot be listed.
pub fn walk(root: &Path) -> Result<Vec<(PathBuf, Result<FileType>)>> {
    std::fs::read_dir(root).map_err(files::naming(root))?;
    let start = root.join("").as_os_str().len();
    let relative = |path: &Path| paths::from_bytes(&paths::bytes(path)[start..]).to_owned();
    let mut entries: Vec<(PathBuf, Result<FileType>)> = Vec::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        match entry {
            Ok(entry) if entry.depth() > DEPTH_LIMIT || entries.len() == ENTRY_LIMIT => {
                return Err(too_large(root));
            }
            Ok(entry) => entries.push((relative(entry.path()), Ok(entry.file_type().into()))),
            Err(error) => {
                let Some(path) = error.path().filter(|path| *path != root).map(relative) else {
                    return Err(failure(root, error));
                };
                // A folder that cannot be opened has just been listed as an entry.
                entries.pop_if(|(last, _)| *last == path);
                let cause = failure(root, error);
                entries.push((path, Err(cause)));
            }
        }
    }
    entries.sort_unstable_by(|a, b| paths::bytes(&a.0).cmp(paths::bytes(&b.0)));
    Ok(entries)
}

/// As [`walk`], for callers that cannot go on without every entry.
pub fn walk_all(root: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    walk(root)?.into_iter().map(|(path, kind)| Ok((path, kind?))).collect()
}
