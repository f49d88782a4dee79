//! The order of a build: fetch, build or find each component, assemble, verify, publish.

mod component;
mod context;
mod install;
mod key;
mod outcome;
mod patchelf;
mod plan;
mod publish;
mod schedule;

use std::path::{Path, PathBuf};

use crate::build::cmake::Launcher;
use crate::build::recipe::Stack;
use crate::build::store::Remote;
use crate::format::fetch::Network;
use crate::format::setting::Name;
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::sys::progress::{Event, Progress};
use crate::sys::store::Store;
use crate::sys::{Error, Result};
use context::Context;
pub use outcome::{Built, Checked, Outcome, Publication, Status, bundle_of};
pub use patchelf::Patchelf;
pub use plan::plan;

pub struct Request {
    pub stack: Stack,
    pub store: Store,
    pub network: Network,
    /// Resolve branches, tags and package names afresh.
    pub update: bool,
    pub jobs: usize,
    pub keep_going: bool,
    /// These and what they need; empty means all.
    pub only: Vec<Name>,
    pub check: Vec<Name>,
    pub launcher: Option<Launcher>,
    pub remote: Option<Remote>,
    /// Holds one folder for each component that fails.
    pub bundles: PathBuf,
    /// The machine that the tree is for, and the GPUs that it is known to have.
    pub host: Host,
    pub gpus: Vec<GpuTarget>,
}

/// `prefix` is absolute, with no link in it.
pub fn build(request: &Request, prefix: &Path, progress: Progress<'_>) -> Result<Built> {
    let context = Context::new(request, progress)?;
    publish::check_prefix(request, prefix)?;
    context.check_requirements().map_err(Error::of)?;
    let _in_use = request
        .store
        .enter(|| progress(Event::Warning("waiting for `stage cache prune` to finish")))?;

    request.launcher.iter().for_each(Launcher::prepare);
    let (components, finished) = schedule::run(&context);
    let mut built = Built { components, publication: None, checks: Vec::new() };
    if let Some(finished) = finished {
        built.publication = Some(publish::publish(&context, &finished, prefix)?);
        built.checks =
            request.check.iter().map(|name| component::check(&context, name, &finished)).collect();
    }
    Ok(built)
}
