//! Making a manifest describe a tree as it will be once repaired.
//!
//! A repair is recorded only where the manifest described what was there. Whatever someone has
//! changed or added since the build stays a finding of the `manifest` rule.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::edit::Edited;
use crate::format::listing::{Content, Entry};
use crate::inspect::verify::repair::{Action, Change};
use crate::model::manifest::Manifest;
use crate::sys::{Result, files, paths};

/// Nothing in the tree has been replaced yet.
pub fn record(
    manifest: &mut Manifest,
    root: &Path,
    edited: &[Edited],
    changes: &[Change],
) -> Result<()> {
    let mut foreign: HashSet<PathBuf> = changes.iter().flat_map(paths_of).collect();
    foreign.retain(|path| !is_vouched_for(manifest, root, path));
    for file in edited {
        let Content::File { sha256, size, .. } = Content::read(&file.copy)? else { continue };
        for name in file.names.iter().filter(|name| !foreign.contains(*name)) {
            if let Some(entry) = manifest.entry(name).cloned()
                && let Content::File { mode, .. } = entry.content
            {
                manifest.insert(Entry { content: Content::File { sha256, size, mode }, ..entry });
            }
        }
    }
    for Change { path, action, .. } in changes {
        match action {
            Action::MoveFrom(from) => {
                if let Some(entry) = manifest.remove(from) {
                    manifest.insert(Entry { path: path.clone(), ..entry });
                }
                match foreign.remove(from) {
                    true => foreign.insert(path.clone()),
                    false => foreign.remove(path),
                };
            }
            _ if foreign.contains(path) => {}
            Action::Remove => _ = manifest.remove(path),
            Action::Link(target) => {
                // A new link belongs to the component of the file or folder that it leads to.
                let end = end_of(path, target).filter(|end| !foreign.contains(end));
                let is_at_end =
                    |entry: &&Entry| end.as_ref().is_some_and(|end| entry.path.starts_with(end));
                let owner = manifest.entry(path).or_else(|| manifest.files.iter().find(is_at_end));
                if let Some(component) = owner.map(|entry| entry.component.clone()) {
                    let content = Content::Link { target: target.clone() };
                    manifest.insert(Entry { component, ..Entry::new(path, content) });
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn end_of(link: &Path, target: &Path) -> Option<PathBuf> {
    paths::confine(&paths::parent(link).join(target))
}

fn paths_of(change: &Change) -> impl Iterator<Item = PathBuf> {
    let other = match &change.action {
        Action::MoveFrom(from) => Some(from.clone()),
        Action::Link(target) => end_of(&change.path, target),
        _ => None,
    };
    [change.path.clone()].into_iter().chain(other)
}

/// A lost execute bit does not count, since the manifest's mode stays. Nor does a new folder.
fn is_vouched_for(manifest: &Manifest, root: &Path, path: &Path) -> bool {
    let Ok(now) = files::optional(Content::read(&root.join(path))) else { return false };
    match (manifest.entry(path).map(|entry| &entry.content), &now) {
        (Some(Content::File { sha256, .. }), Some(Content::File { sha256: now, .. })) => {
            sha256 == now
        }
        (None, Some(Content::Folder)) => true,
        (was, now) => was == now.as_ref(),
    }
}
