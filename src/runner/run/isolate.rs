//! Hiding `/opt/rocm*` in a private mount namespace, with bubblewrap.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::environment::variables::Changes;
use crate::sys::process::Invocation;
use crate::sys::{Error, Result, environment};

/// bubblewrap with its mounts, and no command yet.
#[derive(Clone, Debug)]
pub struct Isolation(Invocation);

impl Isolation {
    /// The folders `own` stay in sight, also where they lie in an install.
    pub fn new(installs: &[PathBuf], own: &[PathBuf]) -> Result<Self> {
        let bwrap = environment::find_program("bwrap")
            .ok_or_else(|| Error::new("--isolate needs bwrap: install the package bubblewrap"))?;
        let mut wrapper =
            Invocation::new(bwrap).args(["--dev-bind", "/", "/", "--die-with-parent"]);
        let is_hidden = |root: &&PathBuf| {
            root.symlink_metadata().is_ok_and(|entry| entry.is_dir())
                && !own.iter().any(|folder| root.starts_with(folder))
        };
        for root in installs.iter().filter(is_hidden) {
            wrapper = wrapper.arg("--tmpfs").arg(root);
            for folder in own.iter().filter(|folder| folder.starts_with(root)) {
                wrapper = wrapper.arg("--bind").args([folder, folder]);
            }
        }
        Ok(Self(wrapper))
    }

    /// The changes apply inside only: bubblewrap itself must not load the tree's libraries.
    pub fn wrap(&self, changes: &Changes, command: &Invocation) -> Invocation {
        let mut wrapper = self.0.clone();
        for (name, value) in &changes.0 {
            wrapper = match value {
                Some(value) => wrapper.args(["--setenv", name]).arg(value),
                None => wrapper.args(["--unsetenv", name]),
            };
        }
        Invocation { words: wrapper.arg("--").args(&command.words).words, ..command.clone() }
    }

    /// Fails where this machine lets bubblewrap make no namespace.
    pub fn check(&self) -> Result<()> {
        let attempt = self.0.clone().args(["--", "true"]).output(Duration::from_secs(20));
        let message = "--isolate needs user namespaces, which this machine withholds";
        attempt.map(drop).map_err(|cause| cause.context(message))
    }
}
