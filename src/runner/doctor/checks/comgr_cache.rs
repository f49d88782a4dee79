use std::path::PathBuf;

use super::prelude::*;
use crate::model::environment::Layout;
use crate::model::environment::variables::{CACHE_FOLDER, CACHE_SWITCH};
use crate::runner::run::comgr_cache;
use crate::sys::environment;

const ID: TopicId = TopicId::Check("comgr-cache");
const SHARED_FILE_SYSTEMS: [&str; 9] =
    ["nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "ceph", "beegfs", "fuse.sshfs"];

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a comgr cache that could serve the results of another build, or that is on a \
                network file system",
        why: "comgr keys its cache by clang's version string, which a rebuilt LLVM or translator \
              keeps. On a persistent runner, a test can then pass with yesterday's compiler. Over \
              NFS, jobs that share the cache lose files to each other.",
        fix: "use `stage run` or `stage env`, which use a separate cache for each build of a tree.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    if machine.variable(CACHE_SWITCH).is_some_and(|value| value == "0") {
        return ("switched off".into(), Vec::new());
    }
    let folders = folders(machine);
    let Some(current) = folders.first() else {
        return ("none: there is no home folder".into(), Vec::new());
    };
    let tree =
        machine.tree.as_ref().map(|tree| Layout { root: tree.root.clone(), overlays: Vec::new() });
    let is_private = comgr_cache::is_private(current, tree.as_ref());
    let entries = |folder| machine.host.list_if_open(folder).len();

    let mut findings = Vec::new();
    for folder in folders.iter().filter(|folder| !is_private && entries(*folder) > 0) {
        let count = plural(entries(folder), "file");
        let headline = format!("{} holds {count} from earlier compiles", show(folder));
        let cause = "comgr may serve them in place of what a new build would make";
        let help = format!("use `stage run`, or empty it: rm -r {}", show(paths::quote(folder)));
        findings.push(Finding::new(ID, Warning, folder, headline).detail(cause).help(help));
    }
    let kind = machine.host.mount(current).map(|mount| mount.kind);
    if let Some(kind) = kind.filter(|kind| SHARED_FILE_SYSTEMS.contains(&&**kind)) {
        let headline =
            format!("comgr's cache {} is on a network file system, {kind}", show(current));
        let variable = if is_private { "STAGE_CACHE_DIR" } else { CACHE_FOLDER };
        let help = format!("move it to a local disk: export {variable}=/var/tmp/cache-$USER");
        findings.push(Finding::new(ID, Warning, current, headline).help(help));
    }
    let state =
        if is_private { "private to one tree".into() } else { plural(entries(current), "file") };
    (format!("{}: {state}", show(current)), findings)
}

/// The folder in use first, then the one that older releases use.
fn folders(machine: &Machine<'_>) -> Vec<PathBuf> {
    match machine.variable(CACHE_FOLDER) {
        Some(named) => std::path::absolute(named).into_iter().collect(),
        None => {
            let current = environment::cache_home().map(|cache| cache.join("comgr"));
            let older = environment::home().map(|home| home.join(".amd/comgr"));
            current.into_iter().chain(older).collect()
        }
    }
}
