//! RUNPATH and RPATH: drop what ties a file to one machine, then add what the loader model misses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Action, Plan};
use crate::inspect::verify::survey::{self, Opens};
use crate::model::elf::{Elf, SearchList};
use crate::model::host::{Host, View, glibc};
use crate::model::loader::tokens::{self, Target};
use crate::model::loader::{Loader, Outcome, Request};
use crate::model::rocm::Necessity;
use crate::model::tree::{Node, Object};
use crate::sys::paths;

const RULE: &str = "runpath";

/// For each file that has been given a new list, what it was at first.
type Originals = BTreeMap<PathBuf, Elf>;

pub fn mend(plan: &mut Plan<'_>) {
    let mut originals = Originals::new();
    let objects = plan.tree.objects().filter(|object| object.elf.search_list().is_some());
    let cleaned: Vec<_> =
        objects.map(|object| (object.path.to_owned(), clean(plan, object))).collect();
    for (path, entries) in cleaned {
        set(plan, &mut originals, &path, entries);
    }

    // A library that has become reachable shows its own misses in the next round.
    let opens = survey::opens(&plan.tree);
    let mut is_growing = true;
    while is_growing {
        is_growing = false;
        for (path, wanted) in wanted_entries(plan, &opens, &originals) {
            let list = plan.tree.node(&path).and_then(Node::elf).and_then(Elf::search_list);
            let entries = list
                .iter()
                .flat_map(|list| list.entries())
                .map(Path::to_owned)
                .chain(wanted)
                .collect();
            is_growing |= set(plan, &mut originals, &path, entries);
        }
    }

    for (path, was) in originals {
        let Some(elf) = plan.tree.node(&path).and_then(Node::elf) else { continue };
        let list = |elf: &Elf| elf.search_list().cloned().unwrap_or_default();
        let action =
            Action::SearchList { old: list(&was), new: list(elf), as_rpath: elf.uses_rpath() };
        plan.push(RULE, &path, action);
    }
}

/// The entries that stay inside the tree, with absolute ones translated where they can be.
fn clean(plan: &Plan<'_>, object: Object<'_>) -> Vec<PathBuf> {
    let old_path = plan.before_moves(object.path);
    let (folder, old_folder) = (paths::parent(object.path), paths::parent(&old_path));
    let is_wanted = |target: &Path| {
        plan.settings.others.is_some() && target == Path::new("lib")
            || plan.tree.below(target).any(|(_, node)| node.is_library())
    };
    let translate = |entry: &Path| match tokens::target(entry, old_folder) {
        Target::Inside(target) if folder == old_folder && plan.after_moves(&target) == target => {
            Some(entry.into())
        }
        Target::Inside(target) => Some(plan.after_moves(&target))
            .filter(|t| is_wanted(t))
            .map(|t| tokens::origin_entry(folder, &t)),
        Target::Absolute => {
            let target = plan
                .find_in_tree(entry)
                .filter(|target| plan.below_old_root(entry).is_some() || is_wanted(target))?;
            Some(tokens::origin_entry(folder, &target))
        }
        _ => None,
    };
    object.elf.search_list().iter().flat_map(|list| list.entries()).filter_map(translate).collect()
}

/// Gives a file a new list in memory. False if that changes nothing.
fn set(plan: &mut Plan<'_>, originals: &mut Originals, path: &Path, entries: Vec<PathBuf>) -> bool {
    let Some(Node::Binary(binary)) = plan.tree.node(path) else { return false };
    let Ok(old) = &binary.elf else { return false };
    let as_rpath = plan.settings.rpath || old.uses_rpath();
    let is_same = |entries: &[PathBuf]| {
        let before =
            old.search_list().into_iter().flat_map(SearchList::entries).map(Path::as_os_str);
        before.eq(entries.iter().map(|entry| entry.as_os_str()))
            && (entries.is_empty() || as_rpath == old.uses_rpath())
    };
    let mut distinct: Vec<PathBuf> = Vec::new();
    for entry in &entries {
        // No list can hold a folder with a colon in its name.
        if !distinct.contains(entry) && !paths::bytes(entry).contains(&b':') {
            distinct.push(entry.clone());
        }
    }
    if is_same(&entries) || is_same(&distinct) || !plan.may_change(RULE, path) {
        return false;
    }
    let list = (!distinct.is_empty()).then(|| SearchList(paths::join_list(distinct)));
    let (rpath, runpath) = if as_rpath { (list, None) } else { (None, list) };
    originals.entry(path.into()).or_insert_with(|| old.clone());
    let node = Node::Binary(Arc::new(binary.with(Elf { rpath, runpath, ..old.clone() })));
    plan.tree.set(path, node);
    true
}

/// On a host with no files, every load either ends in the tree or is a miss to mend.
fn wanted_entries(
    plan: &Plan<'_>,
    opens: &Opens,
    changed: &Originals,
) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let (tree, settings) = (&plan.tree, plan.settings);
    let host = Host::empty(tree.arch);
    let loader = Loader::new(View::new(&host, Some(tree), Vec::new()));
    let providers = tree.providers();
    let mut wanted: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    for run in survey::runs(tree, &loader, opens) {
        for (index, load) in run.process.loads.iter().enumerate() {
            let user = &run.process.objects[load.by];
            let (Some(path), Some(opened)) = (&user.inside, loader.view.inside(&user.opened))
            else {
                continue;
            };
            let is_miss = matches!(load.outcome, Outcome::Missing)
                && matches!(load.request, Request::Linked | Request::Dlopen);
            if !is_miss || load.name.has_slash() || glibc::includes(&load.name) {
                continue;
            }
            let origin = paths::parent(&opened);
            let is_optional =
                run.opened.get(&index).is_some_and(|open| open.necessity == Necessity::Optional);
            // A load that may well come from the host is no reason by itself to edit a file.
            let is_harmless = is_optional
                || (settings.others.is_none() && settings.policy.allows_from_host(&load.name));
            let own = providers.get(&load.name).and_then(|places| {
                places
                    .iter()
                    .map(|place| paths::parent(place))
                    .min_by_key(|folder| *folder != origin)
            });
            let elsewhere = settings.others.as_ref().filter(|_| !is_optional);
            let folder = own.or(elsewhere
                .map(|others| others.get(&load.name).map_or(Path::new("lib"), PathBuf::as_path)));
            if let Some(folder) = folder.filter(|_| !is_harmless || changed.contains_key(path)) {
                wanted
                    .entry(path.clone())
                    .or_default()
                    .insert(tokens::origin_entry(origin, folder));
            }
        }
    }
    wanted
}
