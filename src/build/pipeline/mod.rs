//! The order of a build: fetch, build or find each component, assemble, verify, publish.

mod assemble;
mod checkout;
mod component;
mod context;
mod install;
mod key;
mod obtain;
mod outcome;
mod plan;
mod publish;
mod schedule;
mod settle;
mod shell;
mod tools;

use std::path::{Path, PathBuf};

use crate::build::builder::Launcher;
use crate::build::recipe::Stack;
use crate::fetch::Network;
use crate::format::prose::some_of;
use crate::format::setting::Name;
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::rocm::GpuTarget;
use crate::store::{Remote, Store};
use crate::sys::paths::show;
use crate::sys::progress::{Event, Progress};
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, parallel};
pub use checkout::init_with_checkout;
use context::Context;
pub use outcome::{Built, Checked, Outcome, Publication, Status, bundle_of};
pub use plan::plan;
pub use shell::shell;
pub use tools::Tools;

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
            launcher: None,
            remote: None,
            bundles: PathBuf::new(),
            host: Host::empty(Arch::NATIVE),
            gpus: Vec::new(),
        }
    }

    fn is_incremental(&self) -> bool {
        self.incremental && !self.clean
    }

    /// Keeps `stage cache prune` out of the store, and gets the launcher ready.
    fn enter(&self, progress: Progress<'_>) -> Result<Lock> {
        let waiting = || progress(Event::Warning("waiting for `stage cache prune` to finish"));
        let in_use = self.store.enter(waiting)?;
        self.launcher.iter().for_each(Launcher::prepare);
        if let Some(Err(error)) = self.remote.as_ref().map(Remote::check_folder) {
            progress(Event::Warning(&format!("remote cache: {error}")));
        }
        Ok(in_use)
    }
}

/// `prefix` is absolute, with no link in it.
pub fn build(request: &Request, prefix: &Path, progress: Progress<'_>) -> Result<Built> {
    publish::check_prefix(request, prefix)?;
    let context = Context::new(request, progress)?;
    context.check_requirements().map_err(Error::of)?;
    let _in_use = request.enter(progress)?;
    let dropped = left_out(&context, prefix);

    let (components, finished) = schedule::run(&context);
    let mut built = Built { components, publication: None, checks: Vec::new() };
    if let Some(finished) = finished {
        built.publication = Some(publish::publish(&context, &finished, prefix)?);
        built.checks =
            request.check.iter().map(|name| component::check(&context, name, &finished)).collect();
    }
    if built.is_published() && !dropped.is_empty() {
        let (prefix, dropped) = (show(prefix), some_of(dropped, 8));
        progress(Event::Warning(&format!(
            "--only: {prefix} no longer has {dropped}\n  help: build without --only to get them back"
        )));
    }
    Ok(built)
}

/// The components of the tree at `prefix` that `--only` leaves out of the new one.
fn left_out(context: &Context<'_>, prefix: &Path) -> Vec<String> {
    let request = context.request;
    let manifest = (!request.only.is_empty() && context.base.is_none())
        .then(|| Manifest::read(prefix).ok()?)
        .flatten();
    let names = manifest.into_iter().flat_map(|manifest| manifest.components).map(|one| one.name);
    let is_chosen = |name: &str| context.recipes.iter().any(|recipe| recipe.name.as_str() == name);
    names.filter(|name| request.stack.component(name).is_ok() && !is_chosen(name)).collect()
}
