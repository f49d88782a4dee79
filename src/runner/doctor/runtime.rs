//! Asks the tree's own HIP which of the runner's GPUs it knows, on virtual GPUs of their targets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use crate::model::rocm::gpus::Support;
use crate::model::tree::Tree;
use crate::runner::run::home::Home;
use crate::runner::virtual_gpu::{Answer, Driver, Hip, VirtualGpu};
use crate::sys::{Error, Result, paths};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Those of `targets` that HIP passes over. `library` is its path in the tree.
pub fn unknown_targets(
    tree: &Tree,
    library: &Path,
    targets: BTreeSet<String>,
    store: Option<&Path>,
) -> Result<BTreeMap<String, Support>> {
    let (mut gpus, mut unknown) = (Vec::new(), BTreeMap::new());
    for target in targets {
        match target.parse::<VirtualGpu>() {
            Ok(gpu) => gpus.push(gpu),
            // A version that is no GPU's name can come from an override, and no runtime knows it.
            Err(_) => _ = unknown.insert(target, Support::Unknown),
        }
    }
    if gpus.is_empty() {
        return Ok(unknown);
    }
    let (home, library) = (Home::find(store)?, tree.root.join(library));
    let folder = home.listable(paths::parent(&library))?;
    let variables = [("LD_LIBRARY_PATH".into(), folder.into())].into();
    let driver = Driver::new(&gpus, &home)?;
    let hip = Hip { driver: &driver, library, variables, limit: TIME_LIMIT };
    let listed = match hip.list_all_devices()? {
        Answer::Given(listed) => listed,
        Answer::Failed(failure) => return Err(Error::new(failure.cause)),
        Answer::Unknown(request) => return Err(Error::new(request)),
    };
    for gpu in listed.unknown {
        let support = if hip.counts(&gpu)? { Support::RocrOnly } else { Support::Unknown };
        unknown.insert(gpu.to_string(), support);
    }
    Ok(unknown)
}
