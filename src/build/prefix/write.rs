//! Writing a list of entries as a tree, and thinning one out.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::format::listing::{Content, Entry};
use crate::sys::{Result, files, paths, process, walk};

/// Copies each entry from its root into the new folder `folder`. Nothing is hard-linked.
pub fn write_tree(folder: &Path, entries: &[(&Path, &Entry)]) -> Result<()> {
    write_successor(folder, entries, Path::new(""), &[])
}

/// As [`write_tree`], but hard-links the files that the tree `old` holds already, by `old_files`.
pub fn write_successor(
    folder: &Path,
    entries: &[(&Path, &Entry)],
    old: &Path,
    old_files: &[Entry],
) -> Result<()> {
    let had: HashMap<&Path, &Content> =
        old_files.iter().map(|entry| (entry.path.as_path(), &entry.content)).collect();
    let mut folders = HashSet::from_iter([Path::new("")]);
    for (_, entry) in entries {
        let own = entry.path.ancestors().skip(usize::from(entry.content != Content::Folder));
        own.take_while(|path| folders.insert(path)).for_each(drop);
    }
    BTreeSet::from_iter(folders)
        .iter()
        .try_for_each(|path| files::make_folder(&folder.join(path)))?;
    entries.par_iter().with_max_len(1).try_for_each(|(root, Entry { path, content, .. })| {
        process::check_interrupt()?;
        let link = || std::fs::hard_link(old.join(path), folder.join(path));
        match content {
            Content::Folder => Ok(()),
            Content::File { .. } if had.get(&**path) == Some(&content) && link().is_ok() => Ok(()),
            Content::File { mode, .. } => {
                files::copy(&root.join(path), &folder.join(path), mode.bits())
            }
            Content::Link { target } => {
                Ok(fs_err::os::unix::fs::symlink(target, folder.join(path))?)
            }
        }
    })
}

/// The files, links and empty folders that `keep` accepts, with their parents.
pub fn select<'a>(
    all: impl Iterator<Item = &'a Path> + Clone,
    keep: impl Fn(&Path) -> bool,
) -> HashSet<&'a Path> {
    let parents: HashSet<&Path> = all.clone().map(paths::parent).collect();
    let mut kept = HashSet::default();
    for leaf in all.filter(|path| !parents.contains(path) && keep(path)) {
        leaf.ancestors().take_while(|path| kept.insert(*path)).for_each(drop);
    }
    kept
}

/// Removes from the folder `root` what [`select`] does not keep.
pub fn retain(root: &Path, keep: impl Fn(&Path) -> bool) -> Result<()> {
    let all = walk::walk_all(root)?;
    let all = all.iter().map(|(path, _)| path.as_path());
    let kept = select(all.clone(), keep);
    all.filter(|path| !kept.contains(path)).try_for_each(|path| files::remove(&root.join(path)))
}
