//! Making planned changes on disk. Each file is replaced whole, so its other hard links keep their bytes.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::trial::{Repairs, plan_for};
use crate::format::listing::{Content, Entry};
use crate::inspect::verify::repair::{Action, Change, Settings};
use crate::model::elf::{self, Arch, SearchList, Soname};
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::tree::Tree;
use crate::sys::process::{self, Invocation};
use crate::sys::scratch::Lock;
use crate::sys::swap::{InImageLayer, Replacement};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files, grouped, parallel, paths};

const LARGE_FILE: u64 = 128 * files::MEGABYTE;

/// Finds patchelf, which only a search list that grows needs.
pub type Patchelf<'a> = &'a (dyn Fn() -> Result<PathBuf> + Sync);

/// Repairs the tree at `prefix` and its manifest, as far as that breaks nothing on `host`.
///
/// The changes are made in a hard-linked copy, which then replaces the tree in one rename. Where no
/// such copy can be made or swapped in, files are replaced one at a time.
pub fn fix(
    prefix: &Path,
    host: &Host,
    mut settings: Settings,
    dry_run: bool,
    patchelf: Patchelf<'_>,
) -> Result<Repairs> {
    let root = prefix.canonicalize().map_err(files::naming(prefix))?;
    let is_in_use = std::env::current_dir().is_ok_and(|folder| folder.starts_with(&root));
    let (replacement, _lock) = if dry_run { (None, None) } else { lock(&root)? };

    let manifest = Manifest::read(&root)?;
    let mut policy = manifest.as_ref().map(|manifest| manifest.policy.clone()).unwrap_or_default();
    policy.overlay(std::mem::take(&mut settings.policy));
    settings.policy = policy;
    let tree = Tree::scan(&root, Arch::NATIVE)?;
    if tree.holds_libc() {
        let message =
            format!("{} holds libc, so it is a system; nothing was changed", paths::show(prefix));
        let help = "its programs name its folders by absolute paths; check it with `stage verify --profile system`";
        return Err(Error::new(message).help(help));
    }
    let repairs = plan_for(host, &tree, &settings, manifest.as_ref());
    let changes = &repairs.changes;
    let is_unfinished = manifest.as_ref().is_some_and(|manifest| !manifest.repairing.is_empty());
    if dry_run || (changes.is_empty() && !is_unfinished) {
        return Ok(repairs);
    }

    let repair = |root: &Path| match manifest.clone() {
        Some(mut manifest) => apply_recorded(root, changes, &mut manifest, patchelf),
        None => apply(root, changes, patchelf),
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

/// As [`apply`], for a tree whose manifest must follow.
pub fn apply_recorded(
    root: &Path,
    changes: &[Change],
    manifest: &mut Manifest,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    note_changes(manifest, changes);
    manifest.write(root)?;
    apply(root, changes, patchelf)?;
    record_changes(manifest, root)?;
    manifest.write(root)
}

fn link_copy(root: &Path, copy: &Path) -> Result<()> {
    let entries = walk::walk_all(root)?;
    for (path, kind) in [(PathBuf::new(), FileType::Folder)].iter().chain(&entries) {
        let (from, to) = (root.join(path), copy.join(path));
        if *kind == FileType::Folder {
            let metadata = from.metadata()?;
            std::fs::create_dir_all(&to)?;
            std::os::unix::fs::chown(&to, Some(metadata.uid()), Some(metadata.gid()))?;
            std::fs::set_permissions(&to, metadata.permissions())?;
        } else {
            std::fs::hard_link(from, to)?;
        }
    }
    Ok(())
}

/// Marks what is about to change, so that a run that is killed leaves the next one enough to go on.
fn note_changes(manifest: &mut Manifest, changes: &[Change]) {
    for Change { path, action, .. } in changes {
        if let Action::MoveFrom(from) = action
            && let Some(entry) = manifest.remove(from)
        {
            manifest.insert(Entry { path: path.clone(), ..entry });
        }
        // Restoring a mode must not record a new hash, which would hide an edit.
        if !matches!(action, Action::MakeExecutable | Action::MoveFrom(_)) {
            manifest.repairing.push(Soname::new(path));
        }
    }
}

fn record_changes(manifest: &mut Manifest, root: &Path) -> Result<()> {
    for path in std::mem::take(&mut manifest.repairing) {
        let Some(path) = paths::confine(path.as_path()) else { continue };
        let old = manifest.remove(&path);
        let Some(content) = files::optional(Content::read(&root.join(&path)))? else { continue };
        // A new link belongs to the component of the file that it leads to.
        let owner = match &content {
            Content::Link { target } => paths::confine(&paths::parent(&path).join(target))
                .and_then(|to| manifest.entry(&to).cloned()),
            _ => None,
        };
        let component = old.or(owner).map(|entry| entry.component).unwrap_or_default();
        manifest.insert(Entry { path, component, content });
    }
    Ok(())
}

pub fn apply(root: &Path, changes: &[Change], patchelf: Patchelf<'_>) -> Result<()> {
    let mut edits = Vec::new();
    for Change { path, action, .. } in changes {
        process::check_interrupt()?;
        let disk = root.join(path);
        match action {
            Action::MoveFrom(from) => {
                fs_err::create_dir_all(paths::parent(&disk))?;
                fs_err::rename(root.join(from), disk)?;
            }
            Action::Remove => files::remove(&disk)?,
            Action::Link(target) => files::replace_link(&disk, target)?,
            Action::Rewrite(text) => files::replace(&disk, text, mode_of(&disk)?)?,
            Action::MakeExecutable => replace_with_copy(&disk, 0o111, |_| Ok(()))?,
            Action::SearchList { .. } | Action::ClearExecutableStack => edits.push((path, action)),
        }
    }
    let edits = Vec::from_iter(grouped(edits));
    parallel::try_map(&edits, parallel::processors(), |_, (path, actions)| {
        let disk = root.join(path);
        replace_with_copy(&disk, 0, |copy| {
            let edited = edit(&disk, copy, actions, patchelf);
            edited.map_err(|error| {
                Error::of(error).context(format!("cannot rewrite {}", paths::show(path)))
            })
        })
    })
    .map(drop)
}

fn mode_of(path: &Path) -> Result<u32> {
    Ok(fs_err::metadata(path)?.permissions().mode() & 0o7777)
}

fn replace_with_copy(
    path: &Path,
    more_mode: u32,
    change: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    process::check_interrupt()?;
    let (copy, metadata) = (files::begin(path)?, fs_err::metadata(path)?);
    files::copy(path, copy.path(), 0o600)?;
    change(copy.path())?;
    // Only root can give a file away; anyone else owns what they replace.
    _ = std::os::unix::fs::chown(copy.path(), Some(metadata.uid()), Some(metadata.gid()));
    files::finish(copy, path, mode_of(path)? | more_mode)
}

fn edit(
    original: &Path,
    copy: &Path,
    actions: &[&Action],
    patchelf: Patchelf<'_>,
) -> Result<(), elf::Error> {
    let mut expected = None;
    for action in actions {
        match action {
            Action::SearchList { new, as_rpath, .. } => {
                if !elf::edit::set_search_list(copy, new, *as_rpath)? {
                    add_search_list(copy, new, *as_rpath, patchelf)?;
                }
                expected = Some(new);
            }
            _ => elf::edit::clear_executable_stack(copy)?,
        }
    }
    let now = elf::edit::compare(original, copy)?.search_list().cloned().unwrap_or_default();
    match expected {
        Some(list) if *list != now => {
            Err(elf::Error::Corrupt(format!("its search list came out as {now}")))
        }
        _ => Ok(()),
    }
}

fn add_search_list(
    file: &Path,
    list: &SearchList,
    as_rpath: bool,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    // patchelf needs memory of twice a file's size, so large files take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = (fs_err::metadata(file)?.len() > LARGE_FILE).then(|| TURN.lock());
    let command = Invocation::new(patchelf()?).args(as_rpath.then_some("--force-rpath"));
    command.arg("--set-rpath").arg(&list.0).arg(file).output(Duration::from_secs(600)).map(drop)
}
