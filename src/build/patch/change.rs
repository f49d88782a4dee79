//! What a patch says, apart from how it is written.

use std::path::{Path, PathBuf};

/// What a patch does to one file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// `None` for a new file.
    pub from: Option<PathBuf>,
    /// `None` for a deleted file.
    pub to: Option<PathBuf>,
    /// Whether the file is executable, where the patch says so.
    pub was_executable: Option<bool>,
    pub is_executable: Option<bool>,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// The line of the patch that holds its `@@`.
    pub header_line: usize,
    /// How many lines come before it, in the old file and in the new one.
    pub old_start: usize,
    pub new_start: usize,
    /// Each with its line ending, if it has one.
    pub lines: Vec<(Role, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Context,
    Removed,
    Added,
}

impl Change {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.from.iter().chain(&self.to).map(PathBuf::as_path)
    }

    pub fn reversed(&self) -> Self {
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
