//! The atomic swap: a prefix is the old tree or the new one, never a part of either.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::{Error, Result};
use crate::sys::scratch::Lock;
use crate::sys::{files, paths};

/// The sole right to replace a prefix, and a folder beside it to make the new tree in.
pub struct Replacement {
    prefix: PathBuf,
    folder: PathBuf,
    _lock: Lock,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is part of an image layer, and cannot be replaced at once; remove it first")]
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

    pub fn publish(&self) -> Result<()> {
        match renameat_with(CWD, &self.folder, CWD, &self.prefix, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(()),
            Err(_) if !self.prefix.exists() => Ok(fs_err::rename(&self.folder, &self.prefix)?),
            // NFS cannot exchange. If we are killed between these two, `begin` undoes the first.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                fs_err::rename(&self.prefix, beside(&self.prefix, "old"))?;
                fs_err::rename(&self.folder, &self.prefix)?;
                files::remove(&beside(&self.prefix, "old"))
            }
            Err(Errno::XDEV) => Err(Error::of(InImageLayer(paths::show(&self.prefix)))),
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
