//! What the user has asked of a run.

use std::path::PathBuf;

use crate::build::builder::Launcher;
use crate::build::recipe::Stack;
use crate::fetch::Network;
use crate::format::setting::Name;
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::store::{Remote, Store};
use crate::sys::progress::{Event, Progress};
use crate::sys::scratch::Lock;
use crate::sys::{Result, parallel};

pub struct Request {
    pub stack: Stack,
    pub store: Store,
    pub network: Network,
    /// Resolve branches, tags and package names afresh.
    pub update: bool,
    pub jobs: usize,
    pub keep_going: bool,
    /// Use no earlier build folder, object or result.
    pub clean: bool,
    /// Run Ninja in the last build folder.
    pub incremental: bool,
    /// The most that the store's ccache may hold. With 0 there is none.
    pub ccache_size: u64,
    /// Build with no network and no ROCm of the host in sight.
    pub isolate: bool,
    /// These and what they need; empty means all.
    pub only: Vec<Name>,
    /// A tree, or the packages of one, that stands in for all that is not built.
    pub onto: Vec<PathBuf>,
    pub check: Vec<Name>,
    /// With any, the checks are rehearsed on them.
    pub virtual_gpus: Vec<crate::runner::virtual_gpu::VirtualGpu>,
    pub launcher: Option<Launcher>,
    pub remote: Option<Remote>,
    /// Holds one folder for each component that fails.
    pub bundles: PathBuf,
    /// The machine that the tree is for, and the GPUs that it is known to have.
    pub host: Host,
    pub gpus: Vec<GpuTarget>,
}

impl Request {
    /// One that only reads the store.
    pub fn new(stack: Stack, store: Store) -> Self {
        Self {
            stack,
            store,
            network: Network::Frozen,
            update: false,
            jobs: parallel::processors(),
            keep_going: false,
            clean: false,
            incremental: false,
            ccache_size: 5 << 30,
            isolate: false,
            only: Vec::new(),
            onto: Vec::new(),
            check: Vec::new(),
            virtual_gpus: Vec::new(),
            launcher: None,
            remote: None,
            bundles: PathBuf::new(),
            host: Host::empty(Arch::NATIVE),
            gpus: Vec::new(),
        }
    }

    pub(super) fn is_incremental(&self) -> bool {
        self.incremental && !self.clean
    }

    /// Keeps `stage cache prune` out of the store, and gets the launcher ready.
    pub(super) fn enter(&self, progress: Progress<'_>) -> Result<Lock> {
        let waiting = || progress(Event::Warning("waiting for `stage cache prune` to finish"));
        let in_use = self.store.enter(waiting)?;
        self.launcher.iter().for_each(Launcher::prepare);
        if let Some(Err(error)) = self.remote.as_ref().map(Remote::check_folder) {
            progress(Event::Warning(&format!("remote cache: {error}")));
        }
        Ok(in_use)
    }
}
