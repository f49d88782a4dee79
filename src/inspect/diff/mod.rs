//! `stage diff`: what changed between two trees, by component and worst first.
//!
//! `files.rs` finds the paths that differ, and `pairs.rs` matches each old program or library with
//! its successor, whose name may have changed. Each of these then reads the result (`matched.rs`),
//! and says what the differences mean, as [`Change`]s with an [`Impact`]:
//!
//! - `binaries.rs`: names, places and needs; `exports.rs`: symbols;
//! - `gpu.rs`: what the GPU survey finds for each GPU, in either tree;
//! - `runtimes.rs`: the glibc and libstdc++ that the host must have;
//! - `manifests.rs`: sources, patches and settings;
//! - `around.rs`: the rest of an image;
//! - `scripts.rs`: commands that no longer start;
//! - `development.rs`: headers, packages and archives that builds no longer find;
//! - `rules.rs`: all else that `verify` finds in the new tree alone.
//!
//! Who is hurt by a change is for the loader model to say: `loading/` loads both trees in it, and
//! `causes.rs` gives each thing that no longer loads to the change that explains it.
//!
//! `owners.rs` and `groups.rs` sort the changes by component. What could not be compared is listed.

mod around;
mod binaries;
mod causes;
mod change;
mod development;
mod exports;
mod files;
mod gpu;
mod groups;
mod loading;
mod manifests;
mod matched;
mod owners;
mod pairs;
mod rules;
mod runtimes;
mod scripts;
mod side;

use std::path::Path;

use crate::inspect::kernels;
use crate::model::input::Input;
use crate::sys::Result;
use crate::sys::paths::show;
use change::Differences;
pub use change::{Change, Impact, Kind};
use files::Compared;
pub use files::Status;
use groups::Groups;
pub use groups::{Component, Diff, File};
use matched::Matched;
use owners::Owners;
use side::Side;

/// Nothing in the inputs is run or changed.
pub fn diff([old, new]: [Input; 2]) -> Result<Diff> {
    let (old, new) = rayon::join(|| Side::open(old), || Side::open(new));
    compare([&old?, &new?])
}

fn compare(sides: [&Side; 2]) -> Result<Diff> {
    let entries = files::compare(sides)?;
    let differs = |entry: &&Compared<'_>| entry.status.is_some_and(|status| status != Status::Mode);
    let changed: Vec<&Path> = entries.iter().filter(differs).map(|entry| entry.path).collect();
    tracing::debug!("{} of {} paths differ", changed.len(), entries.len());

    let matched = Matched::new(sides, &changed);
    for [old, new] in &matched.pairs {
        tracing::debug!("comparing {} with {}", show(old.path), show(new.path));
    }
    let owners = Owners::new(sides, matched.objects.each_ref(), &matched.pairs);
    let (of_binaries, of_gpus) = rayon::join(|| of_binaries(&matched), || gpu::compare(&matched));
    let mut found = of_binaries?;
    found.add(of_gpus);
    found.add(around::compare(sides)?);
    found.changes.extend(runtimes::compare(matched.objects.each_ref(), &owners));
    found.changes.extend(entries.iter().flat_map(|entry| entry.changes(&sides[1].tree)));
    found.not_checked.extend(sides.iter().flat_map(|side| binaries::unread(&side.tree, &changed)));
    if !changed.is_empty() {
        found.changes.extend(scripts::compare(sides, &changed)?);
        found.add(rules::compare(sides, &found.changes));
        found.changes.extend(development::compare(sides, &changed, &owners, &found.changes));
    }

    let Differences { changes, mut not_checked } = found;
    let mut groups = Groups::default();
    groups.add_files(&entries, &owners);
    for change in changes {
        groups.of(owners.of_either(&change.path)).changes.push(change);
    }
    groups.add_manifests(sides, &mut not_checked);
    let of_kernels = kernels::compare_trees(sides.map(|side| &side.tree), &changed)?;
    not_checked.extend(of_kernels.not_checked);
    let mut said = foldhash::HashSet::default();
    not_checked.retain(|what| said.insert(what.clone()));
    Ok(Diff { kernels: of_kernels.changes, ..groups.finish(not_checked) })
}

fn of_binaries(matched: &Matched<'_>) -> Result<Differences> {
    let mut loading = loading::compare(matched)?;
    let mut found = exports::compare(matched, &mut loading);
    found.changes.extend(binaries::compare(matched, &loading));
    causes::attach(matched, &loading, &mut found.changes);
    found.not_checked.extend(loading.not_checked);
    Ok(found)
}
