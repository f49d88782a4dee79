//! Loading both trees in each way.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;

use super::breaks::Loading;
use super::compare::Comparer;
use crate::format::prose::some_of;
use crate::inspect::diff::matched::Matched;
use crate::inspect::verify::survey::{self, Opens, Run};
use crate::model::host::Host;
use crate::model::loader::{Loader, Mapped, Process, Request, Start};
use crate::model::rocm::{Necessity, TreeNames};
use crate::model::tree::{Tree, is_public_folder};
use crate::sys::{Result, paths};

/// ld.so tries each folder of `LD_LIBRARY_PATH` for each library, so their number multiplies the work.
const FOLDER_LIMIT: usize = 16;

pub fn compare(matched: &Matched<'_>) -> Result<Loading> {
    let mut loading = Loading::default();
    if matched.changed.is_empty() && matched.sides.iter().all(|side| side.input.system.is_none()) {
        return Ok(loading);
    }
    let trees = matched.sides.map(|side| &side.tree);
    let opens: [Opens; 2] =
        rayon::join(|| opens(matched, trees[0]), || opens(matched, trees[1])).into();

    let hosts = [matched.sides[0].host()?, matched.sides[1].host()?];
    let mut unreached = Vec::from_iter(compare_on(&hosts, matched, &opens, &mut loading));
    if !unreached.is_empty() && hosts.iter().all(Host::is_live) {
        unreached.sort_by_key(|folder| !is_public_folder(folder));
        if unreached.len() > FOLDER_LIMIT {
            let folders = some_of(unreached.drain(FOLDER_LIMIT..).map(paths::show), 3);
            loading.not_checked.insert(format!("who uses the libraries of {folders}"));
        }
        let [old, new] = hosts;
        let list =
            |tree: &Tree| paths::join_list(unreached.iter().map(|folder| tree.root.join(folder)));
        let hosts = [old.with_library_path(list(trees[0])), new.with_library_path(list(trees[1]))];
        compare_on(&hosts, matched, &opens, &mut loading);
    }
    Ok(loading)
}

/// Any library of either tree may be opened. A wrong guess does no harm here: it counts only if it
/// worked in the old tree.
fn opens(matched: &Matched<'_>, tree: &Tree) -> Opens {
    let names = matched.objects.iter().flat_map(|objects| objects.providers.keys().cloned());
    let mut opens = survey::opens_among(tree, &TreeNames::of(tree).offering(names));
    // The survey follows no optional call that leaves the tree, and here that is a change.
    for open in opens.values_mut().flatten().filter(|open| open.necessity == Necessity::Optional) {
        open.necessity = Necessity::Expected;
    }
    opens
}

/// Returns the folders that these trees need on `LD_LIBRARY_PATH`.
fn compare_on<'a>(
    hosts: &[Host; 2],
    matched: &Matched<'a>,
    opens: &[Opens; 2],
    loading: &mut Loading,
) -> BTreeSet<&'a Path> {
    let trees = matched.sides.map(|side| &side.tree);
    let loaders = [0, 1].map(|side| Loader::of_tree(&hosts[side], trees[side]));
    let runs = |side: usize, opens: &Opens| survey::runs(trees[side], &loaders[side], opens);
    let at_start = [0, 1].map(|side| runs(side, &Opens::default()));
    let has_opens = opens.iter().any(|own| !own.is_empty());
    let later = [0, 1].map(|side| if has_opens { runs(side, &opens[side]) } else { Vec::new() });

    let comparer = Comparer::new(matched, &loaders, &at_start);
    for (old, new) in counterparts(matched, &at_start) {
        comparer.compare(old, new, loading);
    }
    for (old, new) in counterparts(matched, &later).filter(|(_, new)| !new.opened.is_empty()) {
        comparer.compare(old, new, loading);
    }

    for Run { process, .. } in &later[1] {
        for load in process.loads.iter().filter(|load| load.request == Request::Dlopen) {
            let inside = |index: usize| process.objects[index].inside.clone();
            if let Some((library, caller)) = load.found().and_then(inside).zip(inside(load.by)) {
                loading.openers.entry(library).or_default().insert(caller);
            }
        }
    }
    for [_, new] in &matched.pairs {
        let process = Process::start(&loaders[1], &trees[1].root.join(new.path), Start::Opened);
        let loaded = process.iter().flat_map(|process| &process.objects);
        let inside = loaded.filter_map(|object| object.inside.clone()).collect();
        loading.loaded_with.insert(new.path.into(), inside);
    }

    let of_old = unreached(matched, at_start[0].iter().chain(&later[0]), |found| {
        found.is_none_or(|found| found.inside.is_none())
    });
    // A copy of an installed tree finds the original's libraries.
    let of_new = unreached(matched, at_start[1].iter().chain(&later[1]), |found| {
        found.is_some_and(|found| found.inside.is_none() && found.real.starts_with(&trees[0].root))
    });
    &of_old | &of_new
}

/// Each run of the new tree, after the run of the old that it takes the place of.
fn counterparts<'r>(
    matched: &Matched<'_>,
    [old, new]: &'r [Vec<Run>; 2],
) -> impl Iterator<Item = (&'r Run, &'r Run)> {
    let started_as = |side: usize, run: &'r Run| {
        let first = &run.process.objects[0];
        first.opened.strip_prefix(&matched.sides[side].tree.root).unwrap_or(first.place())
    };
    let by_path: HashMap<&Path, &Run> = old.iter().map(|run| (started_as(0, run), run)).collect();
    new.iter().filter_map(move |run| {
        let path = started_as(1, run);
        // Through a link in another folder a library has another $ORIGIN, and is like no other run.
        let is_real = path == run.process.objects[0].place();
        let earlier = || by_path.get(matched.predecessor(path).filter(|_| is_real)?.path);
        Some((*by_path.get(path).or_else(earlier)?, run))
    })
}

/// The folders in which the old tree has the libraries whose loads go astray.
fn unreached<'a, 'r>(
    matched: &Matched<'a>,
    runs: impl Iterator<Item = &'r Run>,
    is_astray: impl Fn(Option<&Mapped>) -> bool,
) -> BTreeSet<&'a Path> {
    let mut folders = BTreeSet::new();
    for Run { process, .. } in runs {
        for load in process.loads.iter().filter(|load| process.objects[load.by].inside.is_some()) {
            if is_astray(load.found().map(|index| &*process.objects[index])) {
                let places = matched.objects[0].providers.get(&load.name);
                folders.extend(places.map(|places| paths::parent(places[0])));
            }
        }
    }
    folders
}
