//! What one attempt of a test starts and ends with.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::background::Background;
use crate::report::Finding;
use crate::report::stacks::ProcessStacks;
use crate::sys::process::{Finished, Invocation};
use crate::sys::{Result, files};

pub struct Launch {
    pub command: Invocation,
    pub limit: Duration,
}

pub struct Ended {
    pub finished: Finished,
    pub findings: Vec<Finding>,
    pub stacks: Vec<ProcessStacks>,
    pub background: Option<Background>,
}

/// An attempt's own. It is made when it is first needed, and removed on drop.
pub struct Folder(pub PathBuf);

impl Folder {
    /// The place for a file that is about to be written.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        fs_err::create_dir_all(&self.0)?;
        Ok(self.0.join(name))
    }

    /// What lies here goes into the bundle of a failure. It need not exist.
    pub fn dump(&self) -> PathBuf {
        self.0.join("dump")
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = files::remove(&self.0);
    }
}
