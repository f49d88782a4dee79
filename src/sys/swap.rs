//! The atomic swap: a prefix is the old tree or the new one, never a part of either.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, XattrFlags, renameat_with};
use rustix::io::Errno;

use super::{Error, Result};
use crate::sys::scratch::Lock;
use crate::sys::{files, paths};

/// An extended attribute of a folder that `stage build` made. It is no part of the tree.
const MARK: &str = "user.stage.published";

/// The mark is the folder's inode number, so a copy that keeps attributes is still not marked.
fn mark_for(folder: &Path) -> Vec<u8> {
    folder.metadata().map_or(0, |metadata| metadata.ino()).to_string().into_bytes()
}

/// Some file systems have no attributes. There the store's record of the prefix serves alone.
pub fn mark(folder: &Path) {
    _ = rustix::fs::setxattr(folder, MARK, &mark_for(folder), XattrFlags::empty());
}

pub fn is_marked(folder: &Path) -> bool {
    let mut value = [0; 20];
    rustix::fs::getxattr(folder, MARK, &mut value[..])
        .is_ok_and(|length| value[..length] == mark_for(folder))
}

/// An exclusive lock on a prefix, and a folder beside it to make the new tree in.
pub struct Replacement {
    prefix: PathBuf,
    folder: PathBuf,
    _lock: Lock,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is part of an image layer, and cannot be replaced at once")]
pub struct InImageLayer(String);

fn beside(prefix: &Path, suffix: &str) -> PathBuf {
    let name =
        [".".as_ref(), prefix.file_name().unwrap_or_default(), ".stage-".as_ref(), suffix.as_ref()];
    prefix.with_file_name(name.into_iter().collect::<OsString>())
}

impl Replacement {
    /// Waits for other runs on this prefix, and clears up after one that was killed.
    pub fn begin(prefix: &Path, on_wait: impl FnOnce()) -> Result<Self> {
        let lock = Lock::exclusive(&beside(prefix, "lock"), on_wait)?;
        let this = Self { prefix: prefix.into(), folder: beside(prefix, "new"), _lock: lock };
        let old = beside(prefix, "old");
        if old.exists() && !prefix.exists() {
            fs_err::rename(&old, prefix)?;
        }
        files::remove(&old)?;
        files::remove(&this.folder)?;
        Ok(this)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The new tree is on the disk before it gets its name, and has that before the old one goes.
    pub fn publish(&self) -> Result<()> {
        if is_marked(&self.prefix) {
            mark(&self.folder);
        }
        files::sync_tree(&self.folder)?;
        self.exchange()?;
        files::sync(paths::parent(&self.prefix))?;
        files::remove(&beside(&self.prefix, "old"))
    }

    fn exchange(&self) -> Result<()> {
        match renameat_with(CWD, &self.folder, CWD, &self.prefix, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(()),
            Err(_) if !self.prefix.exists() => Ok(fs_err::rename(&self.folder, &self.prefix)?),
            // NFS has no RENAME_EXCHANGE. After a kill between these two, `begin` undoes the first.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                fs_err::rename(&self.prefix, beside(&self.prefix, "old"))?;
                Ok(fs_err::rename(&self.folder, &self.prefix)?)
            }
            Err(Errno::XDEV) => {
                Err(Error::of(InImageLayer(paths::show(&self.prefix))).help("remove it first"))
            }
            Err(error) => Err(files::naming(&self.prefix)(error)),
        }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        _ = files::remove(&self.folder);
        _ = files::remove(&beside(&self.prefix, "lock"));
    }
}
