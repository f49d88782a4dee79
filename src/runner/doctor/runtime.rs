//! Asks the tree's own HIP which of the runner's GPUs it knows, on virtual GPUs of their targets.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use crate::model::tree::Tree;
use crate::runner::run::home::Home;
use crate::runner::virtual_gpu::{Answer, Driver, Hip, VirtualGpu};
use crate::sys::environment::Variables;
use crate::sys::{Error, Result, paths};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Those of `targets` that HIP passes over. `library` is its path in the tree.
pub fn unknown_targets(
    tree: &Tree,
    library: &Path,
    targets: BTreeSet<String>,
    store: Option<&Path>,
) -> Result<BTreeSet<String>> {
    // A version that is no GPU's name can come from an override, and no runtime knows it.
    let (possible, mut unknown): (BTreeSet<_>, BTreeSet<_>) =
        targets.into_iter().partition(|target| target.parse::<VirtualGpu>().is_ok());
    let gpus: Vec<VirtualGpu> = possible.iter().flat_map(|target| target.parse()).collect();
    if gpus.is_empty() {
        return Ok(unknown);
    }
    let (home, library) = (Home::find(store)?, tree.root.join(library));
    let folder = home.listable(paths::parent(&library))?;
    let variables = Variables::from([("LD_LIBRARY_PATH".into(), folder.into())]);
    let driver = Driver::new(&gpus, &home)?;
    match (Hip { driver: &driver, library, variables, limit: TIME_LIMIT }).survey()? {
        Answer::Given(survey) => unknown.extend(survey.unknown.iter().map(VirtualGpu::to_string)),
        Answer::Failed(failure) => return Err(Error::new(failure.cause)),
        Answer::Unknown(request) => return Err(Error::new(request)),
    }
    Ok(unknown)
}
