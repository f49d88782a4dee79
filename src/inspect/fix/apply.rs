//! Making planned changes on disk. Each file is replaced whole, so its other hard links keep their bytes.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Action, Change, Settings};
use crate::format::listing::{Content, Entry};
use crate::model::elf::{self, Arch, SearchList, Soname};
use crate::model::manifest::Manifest;
use crate::model::tree::Tree;
use crate::sys::process::{self, Invocation};
use crate::sys::swap::{InImageLayer, Replacement};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files, parallel, paths};

/// Finds patchelf, which only a search list that grows needs.
pub type Patchelf<'a> = &'a (dyn Fn() -> Result<PathBuf> + Sync);

/// Repairs the tree at `prefix` and its manifest, and returns the changes.
///
/// They are made in a twin of hard links that then takes the tree's place, so the old tree or the
/// new one is whole at every moment. Where no twin can be made or swapped in, they are made file by file.
pub fn fix(
    prefix: &Path,
    mut settings: Settings,
    dry_run: bool,
    patchelf: Patchelf<'_>,
) -> Result<Vec<Change>> {
    let root = prefix.canonicalize().map_err(files::naming(prefix))?;
    let is_in_use = std::env::current_dir().is_ok_and(|folder| folder.starts_with(&root));
    let replacement = (!dry_run).then(|| Replacement::begin(&root, || ()).ok()).flatten();

    let manifest = Manifest::read(&root)?;
    let mut policy = manifest.as_ref().map(|manifest| manifest.policy.clone()).unwrap_or_default();
    policy.overlay(std::mem::take(&mut settings.policy));
    settings.policy = policy;
    let changes = super::plan(Tree::scan(&root, Arch::NATIVE)?, &settings, manifest.as_ref());
    let is_unfinished = manifest.as_ref().is_some_and(|manifest| !manifest.repairing.is_empty());
    if dry_run || (changes.is_empty() && !is_unfinished) {
        return Ok(changes);
    }

    let repair = |root: &Path| match manifest.clone() {
        Some(mut manifest) => apply_recorded(root, &changes, &mut manifest, patchelf),
        None => apply(root, &changes, patchelf),
    };
    match replacement.as_ref().filter(|twin| !is_in_use && link_twin(&root, twin.folder()).is_ok())
    {
        Some(twin) => match repair(twin.folder()).and_then(|()| twin.publish()) {
            Err(error) if error.find::<InImageLayer>().is_some() => repair(&root)?,
            other => other?,
        },
        None => repair(&root)?,
    }
    Ok(changes)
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

fn link_twin(root: &Path, twin: &Path) -> Result<()> {
    let entries = walk::walk_all(root)?;
    for (path, kind) in [(PathBuf::new(), FileType::Folder)].iter().chain(&entries) {
        let (from, to) = (root.join(path), twin.join(path));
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
        // A lost execute bit does not vouch for the bytes, so their hash stands.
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
    let mut edits: BTreeMap<&Path, Vec<&Action>> = BTreeMap::new();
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
            Action::SearchList { .. } | Action::ClearExecutableStack => {
                edits.entry(path).or_default().push(action)
            }
        }
    }
    let edits: Vec<_> = edits.into_iter().collect();
    parallel::try_map(&edits, parallel::processors(), |_, (path, actions)| {
        let disk = root.join(path);
        replace_with_copy(&disk, 0, |copy| {
            let edited = edit(&disk, copy, actions, patchelf);
            edited.map_err(|error| {
                Error::new(format!("cannot rewrite {}: {error}", paths::show(path)))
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
    let command = Invocation::new(patchelf()?).args(as_rpath.then_some("--force-rpath"));
    command.arg("--set-rpath").arg(&list.0).arg(file).output(Duration::from_secs(600)).map(drop)
}
