//! What belongs to a suite's source, and a copy of it that builds and tests may write into.

use std::path::{Path, PathBuf};

use super::output;
use super::relocate::{self, Moves};
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, paths};

/// Everything below `root`, but nothing that git, an earlier run or another tool keeps there.
pub fn entries(root: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    let all = walk::walk(root)?;
    let marked = all.iter().map(|(path, _)| path).filter(|path| output::is_marker(path));
    let generated = marked.map(|path| paths::parent(path).to_owned());
    let generated: Vec<PathBuf> =
        generated.filter(|folder| !folder.as_os_str().is_empty()).collect();
    let is_own = |path: &Path| {
        !generated.iter().any(|folder| path.starts_with(folder))
            && !path.iter().any(|part| part == ".git")
    };
    // A folder that cannot be listed may hold the test that fails.
    all.into_iter().filter(|(path, _)| is_own(path)).map(|(path, kind)| Ok((path, kind?))).collect()
}

/// Leaves out the `tree` under test, if that lies in the source.
pub fn entries_beside(source: &Path, tree: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    let mut entries = entries(source)?;
    let tree = tree.strip_prefix(source).ok().filter(|tree| !tree.as_os_str().is_empty());
    entries.retain(|(path, _)| tree.is_none_or(|tree| !path.starts_with(tree)));
    Ok(entries)
}

pub fn copy(source: &Path, to: &Path, tree: &Path) -> Result<()> {
    relocate::copy(source, to, &entries_beside(source, tree)?, &Moves::default())
}
