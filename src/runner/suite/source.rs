//! What belongs to a suite's source, and a copy of it that builds and tests may write into.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::output;
use super::relocate::{self, Moves};
use crate::cmake::lit;
use crate::fetch::git::command::tracked_in;
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, paths};

/// Everything below `root`, but nothing that git, an earlier run or another tool keeps there.
pub fn entries(root: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    // A folder that cannot be listed may hold the test that fails.
    own_entries(root)?.into_iter().map(|(path, kind)| Ok((path, kind?))).collect()
}

/// As [`entries`], with the reason for each folder that cannot be listed.
pub fn own_entries(root: &Path) -> Result<Vec<(PathBuf, Result<FileType>)>> {
    let mut all = walk::walk(root)?;
    let marked = all.iter().map(|(path, _)| path).filter(|path| output::is_marker(path));
    let generated = marked.map(|path| paths::parent(path).to_owned());
    let mut generated: HashSet<PathBuf> =
        generated.filter(|folder| !folder.as_os_str().is_empty()).collect();
    generated.extend(left_by_lit(root, all.iter().map(|(path, _)| path)));
    all.retain(|(path, _)| {
        !path.ancestors().any(|above| generated.contains(above) || above.ends_with(".git"))
    });
    Ok(all)
}

/// A test could pass on what an earlier run wrote. What git tracks or `Inputs` holds is the suite's.
fn left_by_lit<'a>(root: &Path, all: impl Iterator<Item = &'a PathBuf>) -> HashSet<PathBuf> {
    let is_lits = |path: &&PathBuf| {
        (path.ends_with("Output") || path.ends_with(".lit_test_times.txt"))
            && !path.iter().any(|part| part == "Inputs")
            && root.join(path).ancestors().skip(1).any(lit::is_suite)
    };
    let mut left: HashSet<PathBuf> = all.filter(is_lits).cloned().collect();
    if !left.is_empty() {
        tracked_in(root)
            .iter()
            .flat_map(|path| path.ancestors())
            .for_each(|own| _ = left.remove(own));
    }
    left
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
