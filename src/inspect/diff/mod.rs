//! `stage diff`: what changed between two trees, by component and worst first.
//!
//! `files.rs` finds the paths that differ, and `pairs.rs` matches each old program or library with
//! its successor, whose name may have changed. These then say what the differences mean, each as
//! [`Change`]s with an [`Impact`]:
//!
//! - `binaries.rs`: names, needs and exported symbols; `users.rs` finds who relied on what is lost;
//! - `gpu.rs`: GPUs that code was lost or gained for;
//! - `runtimes.rs`: the glibc and libstdc++ that the host must have;
//! - `manifests.rs`: sources, patches and settings.
//!
//! `owners.rs` and `groups.rs` sort the changes by component. What could not be compared is listed.

mod binaries;
mod change;
mod files;
mod gpu;
mod groups;
mod manifests;
mod owners;
mod pairs;
mod runtimes;
mod side;
mod users;

use std::path::Path;

use crate::inspect::kernels;
use crate::sys::Result;
use crate::sys::paths::show;
use change::Differences;
pub use change::{Change, Impact, Kind};
use files::Compared;
pub use files::Status;
use groups::Groups;
pub use groups::{Component, Diff, File};
use owners::Owners;
use side::{Objects, Side};

/// `old` and `new` are folders, tar archives or wheels. Nothing in them is run or changed.
pub fn diff(old: &Path, new: &Path) -> Result<Diff> {
    let (old, new) = rayon::join(|| Side::open(old), || Side::open(new));
    let sides = [&old?, &new?];
    let entries = files::compare(sides)?;
    let differs = |entry: &&Compared<'_>| entry.status.is_some_and(|status| status != Status::Mode);
    let changed: Vec<&Path> = entries.iter().filter(differs).map(|entry| entry.path).collect();
    tracing::debug!("{} of {} paths differ", changed.len(), entries.len());

    let [old, new] = sides.map(|side| Objects::of(&side.tree));
    let pairs = pairs::pairs(&old, &new, &changed);
    for [old, new] in &pairs {
        tracing::debug!("comparing {} with {}", show(old.path), show(new.path));
    }
    let owners = Owners::new(sides, [&old, &new], &pairs);
    let policy = sides[1].manifest.as_ref().map(|own| own.policy.clone()).unwrap_or_default();
    let Differences { mut changes, mut not_checked } =
        binaries::compare(&old, &new, &pairs, &policy);
    let of_gpus = gpu::compare([old.tree, new.tree], &pairs, &changed);
    changes.extend(of_gpus.changes);
    not_checked.extend(of_gpus.not_checked);
    changes.extend(runtimes::compare([&old, &new], &owners));
    changes.extend(entries.iter().flat_map(|entry| entry.changes(new.tree)));
    not_checked.extend(binaries::for_other_processors(&sides[1].tree, &changed));

    let mut groups = Groups::default();
    groups.add_files(&entries, &owners);
    for change in changes {
        groups.of(owners.of_either(&change.path)).changes.push(change);
    }
    groups.add_manifests(sides, &mut not_checked);
    let of_kernels = kernels::compare_trees(sides.map(|side| &side.tree), &changed)?;
    not_checked.extend(of_kernels.not_checked);
    Ok(Diff { kernels: of_kernels.changes, ..groups.finish(not_checked) })
}
