//! Hiding paths from a command in a private mount namespace, with bubblewrap.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::Invocation;
use super::{Error, Result, environment};

/// bubblewrap with its mounts, and no command yet.
#[derive(Clone, Debug)]
pub struct Bubblewrap(Invocation);

impl Bubblewrap {
    /// Each of `hidden` looks empty, unless it is a link. Those of `kept` stay in sight inside them.
    pub fn new(flag: &str, hidden: &[PathBuf], kept: &[PathBuf]) -> Result<Self> {
        let absent = || Error::new("--isolate needs bwrap").help("install the package bubblewrap");
        let bwrap = environment::find_program("bwrap").ok_or_else(absent)?;
        let mut wrapper = Invocation::new(bwrap).args(["--dev-bind", "/", "/", flag]);
        for path in hidden {
            let is_in_another = hidden.iter().any(|other| other != path && path.starts_with(other));
            if is_in_another || path.is_symlink() {
                continue;
            } else if path.is_dir() {
                wrapper = wrapper.arg("--tmpfs").arg(path);
            } else if path.exists() {
                wrapper = wrapper.args(["--ro-bind", "/dev/null"]).arg(path);
            }
        }
        for path in kept.iter().filter(|path| hidden.iter().any(|other| path.starts_with(other))) {
            wrapper = wrapper.arg("--bind").args([path, path]);
        }
        Ok(Self(wrapper))
    }

    pub fn program(&self) -> &Path {
        self.0.program()
    }

    /// Sets or unsets a variable inside only, so that it does not act on bubblewrap itself.
    pub fn with_variable(self, name: &str, value: Option<&std::ffi::OsStr>) -> Self {
        Self(match value {
            Some(value) => self.0.args(["--setenv", name]).arg(value),
            None => self.0.args(["--unsetenv", name]),
        })
    }

    pub fn wrap(&self, command: Invocation) -> Invocation {
        Invocation { words: self.0.clone().arg("--").args(&command.words).words, ..command }
    }

    /// Fails where this machine lets bubblewrap make no namespace.
    pub fn check(&self) -> Result<()> {
        let attempt = self.wrap(Invocation::new("true")).output(Duration::from_secs(60));
        let message = "--isolate needs user namespaces, which this machine withholds";
        attempt.map(drop).map_err(|cause| cause.context(message))
    }
}
