//! `stage fix` on a user's tree: its lock, and the swap that makes the change whole or absent.

use std::path::{Path, PathBuf};

use super::apply::carry_out;
use super::edit::{Keep, Patchelf};
use crate::inspect::verify::repair::Settings;
use crate::inspect::verify::repair::trial::{Repairs, plan_for};
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::tree::Tree;
use crate::sys::attributes::Attributes;
use crate::sys::scratch::Lock;
use crate::sys::swap::{InImageLayer, Replacement};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files, mounts, paths};

/// Repairs the tree at `prefix` and its manifest, as far as that breaks nothing on `host`.
///
/// The changes are made in a hard-linked copy, which then replaces the tree in one rename. Where no
/// exact copy can be made or swapped in, files are replaced one at a time.
pub fn fix(
    prefix: &Path,
    host: &Host,
    settings: Settings,
    dry_run: bool,
    patchelf: Patchelf<'_>,
) -> Result<Repairs> {
    let root = prefix.canonicalize().map_err(files::naming(prefix))?;
    if !root.is_dir() {
        let error = Error::new(format!("{} is not a folder", paths::show(prefix)));
        return Err(error.help("unpack it first; for a wheel, then add `--profile wheel`"));
    }
    let is_in_use = std::env::current_dir().is_ok_and(|folder| folder.starts_with(&root))
        || mounts::first_within(&root).is_some();
    let (replacement, _lock) = if dry_run { (None, None) } else { lock(&root)? };

    let manifest = Manifest::read(&root)?;
    let mut policy = manifest.as_ref().map(|manifest| manifest.policy.clone()).unwrap_or_default();
    policy.overlay(settings.policy);
    let settings = Settings { policy, is_users_tree: true, ..settings };
    let tree = Tree::scan(&root, Arch::NATIVE)?;
    if tree.holds_libc() {
        let message =
            format!("{} holds libc, so it is a system; nothing was changed", paths::show(prefix));
        let help = "its programs name its folders by absolute paths; check it with `stage verify --profile system`";
        return Err(Error::new(message).help(help));
    }
    let repairs = plan_for(host, &tree, &settings, manifest.as_ref());
    if dry_run || repairs.changes.is_empty() {
        return Ok(repairs);
    }

    let repair = |root: &Path| {
        carry_out(root, &repairs.changes, manifest.clone().as_mut(), Keep::Everything, patchelf)
    };
    match replacement.as_ref().filter(|copy| !is_in_use && link_copy(&root, copy.folder()).is_ok())
    {
        Some(copy) => match repair(copy.folder()).and_then(|()| copy.publish()) {
            Err(error) if error.find::<InImageLayer>().is_some() => repair(&root)?,
            other => other?,
        },
        None => repair(&root)?,
    }
    Ok(repairs)
}

/// Waits for other runs. Where nothing may be written beside the tree, its own folder is locked.
fn lock(root: &Path) -> Result<(Option<Replacement>, Option<Lock>)> {
    use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    let locks = match Replacement::begin(root, || ()) {
        Err(error) if matches!(error.io_kind(), Some(PermissionDenied | ReadOnlyFilesystem)) => {
            Lock::exclusive(root, || ()).map(|lock| (None, Some(lock)))
        }
        other => other.map(|replacement| (Some(replacement), None)),
    };
    locks.map_err(|error| error.context(format!("cannot lock {}", paths::show(root))))
}

/// Only folders are made anew. They get their attributes last, since filling one changes its time.
fn link_copy(root: &Path, copy: &Path) -> Result<()> {
    let entries = walk::walk_all(root)?;
    let mut folders = Vec::new();
    for (path, kind) in [(PathBuf::new(), FileType::Folder)].iter().chain(&entries) {
        let (from, to) = (root.join(path), copy.join(path));
        if *kind != FileType::Folder {
            std::fs::hard_link(from, to)?;
            continue;
        }
        let attributes = Attributes::read(&from)?;
        if attributes.is_frozen() {
            return Err(Error::new("an immutable folder cannot be replaced"));
        }
        std::fs::create_dir_all(&to)?;
        folders.push((to, attributes));
    }
    folders.iter().rev().try_for_each(|(folder, attributes)| attributes.give_to(folder))
}
