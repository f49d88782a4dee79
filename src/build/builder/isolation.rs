//! `--isolate`: a build under bubblewrap, with no network and no ROCm of the host.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::launcher::Launcher;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::process::Invocation;
use crate::sys::{Error, Result, environment};

pub struct Isolation {
    /// bubblewrap with its mounts, and no command yet.
    wrapper: Invocation,
    /// Inside, this process's `exe` in `/proc` is out of reach.
    pub(super) stage: PathBuf,
}

impl Isolation {
    /// The folder `store` stays in sight, wherever it lies.
    pub fn new(
        search_path: &SearchPath,
        store: &Path,
        launcher: Option<&Launcher>,
    ) -> Result<Self> {
        if launcher.is_some_and(Launcher::needs_network) {
            let error = Error::new("--isolate cuts the network, which this --launcher needs");
            return Err(error.help("use ccache, or no launcher"));
        }
        let absent = || Error::new("--isolate needs bwrap").help("install the package bubblewrap");
        let bwrap = environment::find_program("bwrap").ok_or_else(absent)?;
        let mut wrapper = Invocation::new(bwrap).args(["--dev-bind", "/", "/", "--unshare-net"]);
        let (mut hidden, stage) = (Vec::<PathBuf>::new(), std::env::current_exe()?);
        for path in search_path.rocm_parts()? {
            if hidden.iter().any(|folder| path.starts_with(folder)) {
                continue;
            } else if path.is_dir() {
                wrapper = wrapper.arg("--tmpfs").arg(&path);
                hidden.push(path);
            } else {
                wrapper = wrapper.args(["--ro-bind", "/dev/null"]).arg(path);
            }
        }
        for own in [store, &stage] {
            if let Some(at) = hidden.iter().position(|folder| own.starts_with(folder)) {
                wrapper = wrapper.arg("--bind").args([own, own]);
                hidden.remove(at);
            }
        }
        let this = Self { wrapper, stage };
        let trial = this.wrap(Invocation::new("true")).output(Duration::from_secs(60));
        trial.map_err(|error| {
            error.context("--isolate needs user namespaces, which this machine withholds")
        })?;
        Ok(this)
    }

    pub(super) fn program(&self) -> &Path {
        self.wrapper.program()
    }

    pub(super) fn wrap(&self, command: Invocation) -> Invocation {
        Invocation { words: self.wrapper.clone().arg("--").args(&command.words).words, ..command }
    }
}
