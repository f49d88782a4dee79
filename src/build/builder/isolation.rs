//! `--isolate`: a build under bubblewrap, with no network and no ROCm of the host.

use std::path::{Path, PathBuf};

use super::launcher::Launcher;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::bubblewrap::Bubblewrap;
use crate::sys::{Error, Result};

pub struct Isolation {
    pub(super) bubblewrap: Bubblewrap,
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
        let stage = std::env::current_exe()?;
        let kept = [store.into(), stage.clone()];
        let bubblewrap = Bubblewrap::new("--unshare-net", &search_path.rocm_parts()?, &kept)?;
        bubblewrap.check()?;
        Ok(Self { bubblewrap, stage })
    }
}
