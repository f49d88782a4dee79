//! Files that tests, `repro.sh` or a shell leave in a build folder. No build sees them.

use std::path::{Path, PathBuf};

use crate::build::cmake::workspace::Workspace;
use crate::sys::{Result, files, paths};

pub fn folder(workspace: &Workspace) -> PathBuf {
    workspace.root.join("aside")
}

/// `path` is relative to the component's folder.
pub fn put(workspace: &Workspace, path: &Path) -> Result<()> {
    let (from, to) = (workspace.root.join(path), folder(workspace).join(path));
    files::remove(&to)?;
    let moved = fs_err::create_dir_all(paths::parent(&to)).and_then(|()| fs_err::rename(&from, to));
    moved.or_else(|_| files::remove(&from))
}

/// Puts them back where the build has made nothing of the same name, so tests need no rebuild.
pub fn bring_back(workspace: &Workspace) -> Result<()> {
    merge(&folder(workspace), &workspace.root)?;
    files::remove(&folder(workspace))
}

fn merge(from: &Path, to: &Path) -> Result<()> {
    for entry in files::list(from) {
        let place = to.join(entry.file_name().unwrap_or_default());
        match place.symlink_metadata() {
            Err(_) => fs_err::rename(entry, place)?,
            Ok(there) if there.is_dir() && !entry.is_symlink() => merge(&entry, &place)?,
            Ok(_) => {}
        }
    }
    Ok(())
}
