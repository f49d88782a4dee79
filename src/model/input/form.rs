//! What kind of input a path names, told without unpacking it.

use std::io::Read;
use std::path::Path;

use crate::format::oci::layout;
use crate::format::{archive, wheel};
use crate::sys::{files, paths};

/// Enough for a tar archive's first few names.
const HEAD_SIZE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Or nothing at all, which whoever reads the folder reports.
    Folder,
    Archive,
    Wheel,
    Image,
    /// Any other file.
    File,
}

impl Form {
    pub fn of(given: &Path) -> Self {
        match split_tag(given) {
            (_, Some(_)) => Self::Image,
            (path, _) if layout::is_one(path) => Self::Image,
            (path, _) if path.is_dir() || !path.exists() => Self::Folder,
            (path, _) if wheel::is_named_like_one(path) => Self::Wheel,
            (path, _) => of_tar(path).unwrap_or(Self::File),
        }
    }
}

/// `PATH:TAG`, unless a file has that whole name.
pub fn split_tag(given: &Path) -> (&Path, Option<&str>) {
    let bytes = paths::bytes(given);
    let mut splits = memchr::memrchr_iter(b':', bytes).filter(|_| !given.exists()).map(|colon| {
        (paths::from_bytes(&bytes[..colon]), str::from_utf8(&bytes[colon + 1..]).ok())
    });
    let is_image = |path: &Path| layout::is_one(path) || of_tar(path) == Some(Form::Image);
    splits.find(|(path, tag)| tag.is_some() && is_image(path)).unwrap_or((given, None))
}

/// `None` if it does not start as a tar archive. Damage further on shows when it is unpacked.
fn of_tar(path: &Path) -> Option<Form> {
    let stream = archive::decompress(files::open(path).ok()?.0).ok()?;
    let mut tar = tar::Archive::new(stream.take(HEAD_SIZE));
    let mut entries = tar.entries().ok()?.map_while(Result::ok).peekable();
    entries.peek()?;
    let is_of_layout = |name: &Path| {
        let name = paths::confine(name).unwrap_or_default();
        name.starts_with("blobs/sha256") || name == Path::new(layout::MARKER_FILE)
    };
    let is_image = entries.any(|entry| is_of_layout(paths::from_bytes(&entry.path_bytes())));
    Some(if is_image { Form::Image } else { Form::Archive })
}
