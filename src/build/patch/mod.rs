//! Unified diffs, as `git diff` and `diff -u` write them, applied like `patch -p1` without fuzz.

mod apply;
mod parse;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use crate::format::digest::Digest;
use crate::sys::{Error, Result, files, paths};
pub use apply::Files;

const SIZE_LIMIT: u64 = 16 * files::MEGABYTE;

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("{patch}:{line}: {cause}")]
    Syntax { patch: String, line: usize, cause: parse::Syntax },
    #[error("{patch} does not apply to {}: {cause}", paths::show(path))]
    Rejected { patch: String, path: PathBuf, cause: apply::Rejection },
    #[error("{0} is applied already")]
    Applied(String),
}

#[derive(Clone, Debug)]
pub struct Patch {
    /// What messages call it.
    pub name: String,
    pub digest: Digest,
    changes: Vec<Change>,
}

/// What a patch does to one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Change {
    /// `None` for a new file.
    from: Option<PathBuf>,
    /// `None` for a deleted file.
    to: Option<PathBuf>,
    /// Whether the file is executable, where the patch says so.
    was_executable: Option<bool>,
    is_executable: Option<bool>,
    hunks: Vec<Hunk>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Hunk {
    /// The line of the patch that holds its `@@`.
    header_line: usize,
    /// How many lines come before it, in the old file and in the new one.
    old_start: usize,
    new_start: usize,
    /// Each with its line ending, if it has one.
    lines: Vec<(Role, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Context,
    Removed,
    Added,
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

    fn reversed(&self) -> Self {
        let changes = self.changes.iter().rev().map(Change::reversed).collect();
        Self { name: self.name.clone(), digest: self.digest, changes }
    }
}

impl Change {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.from.iter().chain(&self.to).map(PathBuf::as_path)
    }

    fn reversed(&self) -> Self {
        Self {
            from: self.to.clone(),
            to: self.from.clone(),
            was_executable: self.is_executable,
            is_executable: self.was_executable,
            hunks: self.hunks.iter().map(Hunk::reversed).collect(),
        }
    }
}

impl Hunk {
    fn reversed(&self) -> Self {
        let opposite = |role: &Role| match role {
            Role::Context => Role::Context,
            Role::Removed => Role::Added,
            Role::Added => Role::Removed,
        };
        Self {
            header_line: self.header_line,
            old_start: self.new_start,
            new_start: self.old_start,
            lines: self.lines.iter().map(|(role, text)| (opposite(role), text.clone())).collect(),
        }
    }
}
