//! Search-list entries that may be needed although the model of ld.so, on this host, does without them.

use std::path::Path;

use super::loads::calls_dlopen;
use super::{Action, Change, Plan};
use crate::model::elf::{Image, Kind, Soname};
use crate::model::host::Host;
use crate::model::loader::tokens::{self, Target};
use crate::model::loader::{Loader, Process, Request, Start};
use crate::model::rocm;
use crate::model::tree::Tree;
use crate::sys::attributes::Attributes;
use crate::sys::paths::{self, show};

/// `tree` is as it was before the plan.
pub fn risks<'p>(host: &Host, tree: &Tree, plan: &'p Plan<'_>) -> Vec<(&'p Change, String)> {
    let loader = Loader::of_tree(host, &plan.tree).without_library_path();
    let providers = plan.tree.providers();
    let risk = |change: &Change| {
        let Action::SearchList { old, new, .. } = &change.action else { return None };
        let path = plan.before_moves(&change.path);
        let was = tree.node(&path)?.elf()?;
        let dropped = || old.entries().filter(|entry| new.entries().all(|own| own != *entry));
        if was.kind == Kind::Program
            && let Some(entry) = dropped().find(|own| own.is_absolute() && host.real(own).is_some())
            && Attributes::read(&tree.disk(&path)).is_ok_and(|own| own.is_privileged())
        {
            return Some(format!(
                "it runs with privileges, so $ORIGIN cannot replace {}",
                show(entry)
            ));
        }

        // On another machine, an entry that leaves the tree may lead to a library that the tree lacks.
        let leaves = |entry: &&Path| match tokens::target(entry, paths::parent(&path)) {
            Target::Inside(_) | Target::Empty => false,
            _ => !entry.starts_with(&tree.root),
        };
        let entry = dropped().filter(leaves).min_by_key(|entry| !rocm::is_under_opt(entry))?;
        let keeps_a_way_out = new.entries().any(|own| leaves(&own));
        let is_at_risk = |name: &Soname, is_found: bool| {
            !providers.contains_key(name)
                && if rocm::is_library(name) { !keeps_a_way_out } else { !is_found }
        };
        let start = if was.kind == Kind::Library { Start::Opened } else { Start::Main };
        let process = Process::start(&loader, &tree.root.join(&change.path), start).ok()?;
        let linked = process.loads.iter().find(|load| {
            // DT_RPATH also serves all that the file loads.
            (load.by == 0 || was.uses_rpath())
                && load.request == Request::Linked
                && is_at_risk(&load.name, load.found().is_some())
        });
        let opened = || {
            let disk = calls_dlopen(&process.objects[0]).then(|| tree.disk(&path))?;
            let constants = Image::open(&disk).and_then(|image| image.library_names()).ok()?;
            let named = constants.iter().find(|own| own.is_whole && is_at_risk(&own.name, true));
            let has_rocm = || tree.libraries().any(|library| rocm::is_library(&library.name()));
            (named.map(|own| own.name.to_string()))
                .or_else(|| (rocm::is_under_opt(entry) && !has_rocm()).then(|| "ROCm".into()))
        };
        let sought = linked.map(|load| load.name.to_string()).or_else(opened)?;
        Some(format!("{} may be its way to {sought}", show(entry)))
    };
    plan.changes.iter().filter_map(|change| Some((change, risk(change)?))).collect()
}
