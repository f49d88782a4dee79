//! Making planned changes on disk.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::edit::{Edited, Keep, Patchelf};
use super::record::record;
use crate::inspect::verify::repair::{Action, Change};
use crate::model::manifest::{self, Manifest};
use crate::sys::attributes::{self, Attributes};
use crate::sys::{Result, files, paths, process};

/// For a tree that a build is making.
pub fn apply(root: &Path, changes: &[Change], patchelf: Patchelf<'_>) -> Result<()> {
    carry_out(root, changes, None, Keep::Mode, patchelf)
}

/// As [`apply`], for a tree whose manifest must follow.
pub fn apply_recorded(
    root: &Path,
    changes: &[Change],
    manifest: &mut Manifest,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    carry_out(root, changes, Some(manifest), Keep::Mode, patchelf)
}

pub fn carry_out(
    root: &Path,
    changes: &[Change],
    manifest: Option<&mut Manifest>,
    keep: Keep,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    let touched = changes.iter().map(|change| &*change.path).chain([Path::new(manifest::PATH)]);
    let folders = BTreeSet::from_iter(touched.flat_map(|path| path.ancestors().skip(1)));
    let folders = folders.into_iter().map(|folder| root.join(folder));
    let times: Vec<_> = folders.filter_map(|own| Some((own.metadata().ok()?, own))).collect();

    let edited = Edited::all(root, changes, keep, patchelf)?;
    if let Some(manifest) = manifest {
        let before = manifest.text();
        record(manifest, root, &edited, changes)?;
        if manifest.text() != before {
            let (names, text) = (vec![manifest::PATH.into()], manifest.text().into_bytes());
            Edited::new(root, names, &[&Action::Rewrite(text)], keep, patchelf)?
                .put_in_place(root)?;
        }
    }
    edited.into_iter().try_for_each(|file| file.put_in_place(root))?;
    for Change { path, action, .. } in changes {
        process::check_interrupt()?;
        let disk = root.join(path);
        match action {
            Action::MoveFrom(from) => {
                make_folder(paths::parent(&disk), paths::parent(&root.join(from)), keep)?;
                fs_err::rename(root.join(from), disk)?;
            }
            Action::Remove => files::remove(&disk)?,
            Action::Link(target) => link(&disk, target, keep)?,
            _ => {}
        }
    }
    if keep == Keep::Everything {
        // Whoever may write to a folder need not own it, and only its owner can set its times.
        times.iter().for_each(|(was, folder)| _ = attributes::set_times(folder, was));
    }
    Ok(())
}

/// Makes `folder` and those above it, each like the one whose contents it takes over.
fn make_folder(folder: &Path, like: &Path, keep: Keep) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    make_folder(paths::parent(folder), paths::parent(like), keep)?;
    fs_err::create_dir(folder)?;
    if keep == Keep::Everything { Attributes::read(like)?.give_to(folder) } else { Ok(()) }
}

/// A link takes over from the link that it replaces, and otherwise belongs to its folder's owner.
fn link(disk: &Path, target: &Path, keep: Keep) -> Result<()> {
    let old = disk.is_symlink().then(|| Attributes::read(disk)).transpose()?;
    files::replace_link(disk, target)?;
    match old {
        _ if keep == Keep::Mode => {}
        Some(old) => old.give_to(disk)?,
        None => {
            let folder = fs_err::metadata(paths::parent(disk))?;
            // Only root can give a link away.
            _ = std::os::unix::fs::lchown(disk, Some(folder.uid()), Some(folder.gid()));
        }
    }
    Ok(())
}
