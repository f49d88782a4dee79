use std::path::{Path, PathBuf};

use rustix::fs::{Access, StatVfs};

use super::prelude::*;
use crate::runner::doctor::facts::RUNNERS;
use crate::store::Store;
use crate::sys::environment;
use crate::sys::files::MEGABYTE;

const ID: TopicId = TopicId::Check("disk");
const SHARED_MEMORY: &str = "/dev/shm";
/// A compile at run time needs this much, and a prebuilt stack with its packages the larger figure.
const TOO_LITTLE: u64 = 100 * MEGABYTE;
const LITTLE: u64 = 2048 * MEGABYTE;
const TOO_FEW_FILES: u64 = 1000;

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a store, temporary folder or working folder that is nearly full or cannot be \
                written",
        why: "comgr compiles in the temporary folder, and fails with no useful message when it \
              cannot. Under 2 GiB free is a warning; under 100 MiB, or under 1000 inodes, is an \
              error. With two or more GPUs, a `/dev/shm` under 128 MiB is a warning: RCCL keeps \
              its buffers there, and a container gets 64 MiB unless told otherwise.",
        fix: "run `stage cache prune`, or point `STAGE_CACHE_DIR` or `TMPDIR` at a larger disk.",
    },
    run,
};

struct Place {
    name: &'static str,
    folder: PathBuf,
    /// Whether every job writes here, and not only a build.
    is_vital: bool,
    help: &'static str,
}

fn run(machine: &Machine<'_>) -> Outcome {
    let place = |name, folder, is_vital, help| Place { name, folder, is_vital, help };
    let prune = "run `stage cache prune`, or export STAGE_CACHE_DIR=OTHER_FOLDER";
    let store = Store::locate(machine.options.store.as_deref()).ok();
    let store = store.map(|store| place("store", store.root, false, prune));
    let temporary =
        place("temporary folder", environment::temporary(), true, "export TMPDIR=OTHER_FOLDER");
    let working = std::env::current_dir()
        .ok()
        .map(|folder| place("working folder", folder, false, "see what fills it: du -sh ./*"));

    let (mut lines, mut findings) = (Vec::new(), Vec::new());
    for place in [store, Some(temporary), working].into_iter().flatten() {
        // The store is made on first use; a temporary folder never is.
        let made = place.folder.ancestors().find(|folder| place.is_vital || folder.exists());
        let existing = made.unwrap_or(Path::new("."));
        let usage = rustix::fs::statvfs(existing).ok();
        lines.extend(usage.as_ref().map(|usage| format!("{} {}", place.name, size(free(usage)))));
        let is_writable =
            existing.is_dir() && rustix::fs::access(existing, Access::WRITE_OK).is_ok();
        let (severity, fault) = match usage.filter(|_| is_writable) {
            None => (if place.is_vital { Error } else { Note }, "cannot be written".into()),
            Some(usage) if usage.f_files > 0 && usage.f_favail < TOO_FEW_FILES => {
                (Error, format!("has room for only {} more files", usage.f_favail))
            }
            Some(usage) if free(&usage) < LITTLE => {
                let severity = if free(&usage) < TOO_LITTLE { Error } else { Warning };
                (severity, format!("has only {} free", size(free(&usage))))
            }
            Some(_) => continue,
        };
        let headline = format!("the {} {} {fault}", place.name, show(&place.folder));
        findings.push(Finding::new(ID, severity, &place.folder, headline).help(place.help));
    }
    findings.extend(small_shared_memory(machine));
    (format!("free: {}", lines.join(", ")), findings)
}

fn small_shared_memory(machine: &Machine<'_>) -> Option<Finding> {
    let (host, count) = (machine.host, machine.visible_gpus().len());
    let measured = || {
        let usage = rustix::fs::statvfs(host.locate(SHARED_MEMORY)?).ok()?;
        // A tmpfs with no limit has no blocks.
        Some(usage.f_blocks.saturating_mul(usage.f_frsize)).filter(|size| *size > 0)
    };
    let total =
        host.mount(SHARED_MEMORY.as_ref()).and_then(|mount| mount.size()).or_else(measured)?;
    (count > 1 && total < RUNNERS.least_shm_mib * MEGABYTE).then(|| {
        let headline = format!("{SHARED_MEMORY} has only {} for {count} GPUs", size(total));
        Finding::new(ID, Warning, SHARED_MEMORY, headline)
            .detail("RCCL keeps its buffers there, and fails or crashes when they do not fit")
            .help("start the container with --shm-size 16g")
    })
}

fn free(usage: &StatVfs) -> u64 {
    usage.f_bavail.saturating_mul(usage.f_frsize)
}

fn size(bytes: u64) -> String {
    match bytes / MEGABYTE {
        small @ ..1024 => format!("{small} MiB"),
        large => format!("{:.1} GiB", large as f64 / 1024.0),
    }
}
