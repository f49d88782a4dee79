//! The oldest glibc and libstdc++ on which each component runs.

use std::collections::BTreeMap;
use std::path::Path;

use super::change::{Change, Impact, Kind};
use super::owners::{Owner, Owners};
use super::side::Objects;
use crate::model::elf::{Soname, Version, VersionNeed};
use crate::model::host::glibc;
use crate::sys::paths::show;

type Release = fn(&VersionNeed) -> Option<Version>;

pub fn compare(objects: [&Objects<'_>; 2], owners: &Owners<'_>) -> Vec<Change> {
    let glibc: Release = |need| glibc::release_of(&need.name);
    let libstdcxx: Release = |need| need.name.strip_prefix("GLIBCXX_")?.parse().ok();
    let mut changes = Vec::new();
    for (kind, label, library, release) in [
        (Kind::Glibc, "glibc ", "libc.so.6", glibc),
        (Kind::Libstdcxx, "GLIBCXX_", "libstdc++.so.6", libstdcxx),
    ] {
        // A tree that brings the library along asks nothing of the host's.
        if objects[1].providers.contains_key(&Soname::new(library)) {
            continue;
        }
        let [old, new] = [0, 1].map(|side| newest(objects[side], side, owners, release));
        let of_old_tree = old.values().map(|(version, _)| version).max();
        for (owner, (version, path)) in &new {
            let own = old.get(owner).map(|(version, _)| version);
            let (impact, before, subject) = match (of_old_tree, own) {
                (Some(all), _) if version > all => (Impact::Risky, all, "the old tree"),
                (_, Some(own)) if version != own => (Impact::Note, own, "the old component"),
                _ => continue,
            };
            let message =
                format!("{} needs {label}{version}; {subject} needed {label}{before}", show(path));
            let change = Change::new(impact, kind, path, message);
            changes.push(change.between([before.to_string()], [version.to_string()]));
        }
    }
    changes
}

/// For each component, the newest release that a file of it needs, and the first such file.
fn newest<'a, 'o>(
    objects: &Objects<'a>,
    side: usize,
    owners: &Owners<'o>,
    release: Release,
) -> BTreeMap<Owner<'o>, (Version, &'a Path)> {
    let mut newest: BTreeMap<Owner<'o>, (Version, &Path)> = BTreeMap::new();
    for object in objects.tree.objects() {
        let needs = object.elf.version_needs.iter().filter(|need| !need.is_weak);
        let Some(version) = needs.filter_map(release).max() else { continue };
        let owner = owners.of(side, object.path);
        if newest.get(&owner).is_none_or(|(known, _)| version > *known) {
            newest.insert(owner, (version, object.path));
        }
    }
    newest
}
