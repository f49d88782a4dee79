//! One patch file, and the parts of it that a project needs.

use std::path::Path;

use super::change::Change;
use super::error::PatchError;
use super::parse;
use crate::format::digest::Digest;
use crate::sys::{Error, Result, files, paths};

const SIZE_LIMIT: u64 = 16 * files::MEGABYTE;

#[derive(Clone, Debug)]
pub struct Patch {
    /// What messages call it.
    pub name: String,
    pub digest: Digest,
    pub(super) changes: Vec<Change>,
}

impl Patch {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = files::read(path, SIZE_LIMIT)?;
        // PowerShell's `git diff > FILE` writes UTF-16. Anything else is kept byte for byte.
        if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bytes = files::read_edited_text(path, SIZE_LIMIT)?.into_bytes();
        }
        Self::parse(paths::show(path), &bytes)
    }

    pub fn parse(name: String, bytes: &[u8]) -> Result<Self> {
        match parse::changes(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)) {
            Ok(changes) => Ok(Self { name, digest: Digest::of(bytes), changes }),
            Err((line, cause)) => Err(Error::of(PatchError::Syntax { patch: name, line, cause })),
        }
    }

    /// Every file that it reads or writes.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.changes.iter().flat_map(Change::paths)
    }

    /// Its changes to the files that `keep` accepts, if there are any.
    pub fn restricted(&self, keep: impl Fn(&Path) -> bool) -> Option<Self> {
        let kept = self.changes.iter().filter(|change| change.paths().any(&keep));
        let changes: Vec<Change> = kept.cloned().collect();
        (!changes.is_empty()).then(|| Self {
            name: self.name.clone(),
            digest: self.digest,
            changes,
        })
    }

    /// Its changes below `folder`, for a source that is that folder alone.
    pub fn below(&self, folder: &Path) -> Option<Self> {
        let mut patch = self.restricted(|path| path.starts_with(folder))?;
        for change in &mut patch.changes {
            for side in [&mut change.from, &mut change.to] {
                *side = side.take().and_then(|path| Some(path.strip_prefix(folder).ok()?.into()));
            }
        }
        Some(patch)
    }

    pub(super) fn reversed(&self) -> Self {
        let changes = self.changes.iter().rev().map(Change::reversed).collect();
        Self { name: self.name.clone(), digest: self.digest, changes }
    }
}
