//! The argument of `--add`.

use std::path::{Path, PathBuf};

use crate::sys::{Error, Result, paths};

#[derive(Clone, Debug)]
pub struct Addition {
    pub source: PathBuf,
    /// From the top of the tree.
    pub destination: Option<PathBuf>,
    /// The destination is written as a folder.
    pub goes_inside: bool,
}

impl Addition {
    /// Either name may hold colons, so `PATH` is the longest start of the text that exists.
    pub fn parse(text: &Path) -> Result<Self> {
        let bytes = paths::bytes(text);
        let refuse = |cause: &str| Error::new(format!("--add {}: {cause}", paths::show(text)));
        let mut ends = [bytes.len()].into_iter().chain(memchr::memrchr_iter(b':', bytes));
        // One that cannot be examined is reported, with the reason, when it is opened.
        let is_there = |end: &usize| match paths::from_bytes(&bytes[..*end]).symlink_metadata() {
            Ok(_) => true,
            Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        };
        let end = ends.find(is_there).ok_or_else(|| refuse("no such file or folder"))?;
        let written = bytes.get(end + 1..).filter(|rest| !rest.is_empty());
        let confined = written.map(|written| {
            paths::confine(paths::from_bytes(written)).ok_or_else(|| {
                refuse("the destination is outside the tree")
                    .help("give it from the top of the tree, such as bin/app or share/app/")
            })
        });
        Ok(Self {
            source: paths::from_bytes(&bytes[..end]).into(),
            destination: confined.transpose()?,
            goes_inside: bytes.ends_with(b"/"),
        })
    }
}
