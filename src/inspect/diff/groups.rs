//! The result of a comparison: changes and files, gathered by component.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::change::{Change, Impact};
use super::files::{Compared, Found, Status};
use super::manifests;
use super::owners::{Owner, Owners};
use super::side::Side;
use crate::inspect::kernels::KernelChange;

/// Arrays of two hold the old tree's value, then the new tree's.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    /// Those that changed, the worst first.
    pub components: Vec<Component>,
    pub unchanged: Vec<String>,
    /// Those that differ, the worst first.
    pub kernels: Vec<KernelChange>,
    pub bytes: [u64; 2],
    /// What could not be compared, and why.
    pub not_checked: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Component {
    /// `None` gathers the files that no manifest gives to a component.
    pub name: Option<String>,
    pub status: Status,
    /// That of its worst change.
    pub impact: Impact,
    pub versions: [Option<String>; 2],
    pub bytes: [u64; 2],
    pub changes: Vec<Change>,
    pub files: Vec<File>,
}

#[derive(Debug, Serialize)]
pub struct File {
    #[serde(serialize_with = "crate::report::lossy")]
    pub path: PathBuf,
    pub status: Status,
    pub bytes: [u64; 2],
    pub executable: [bool; 2],
    /// Where it leads, in each tree that has it as a link.
    pub targets: [Option<String>; 2],
}

#[derive(Default)]
pub struct Groups<'a>(BTreeMap<Owner<'a>, Component>);

impl<'a> Groups<'a> {
    pub fn of(&mut self, owner: Owner<'a>) -> &mut Component {
        self.0.entry(owner).or_insert_with(|| Component {
            name: owner.map(Into::into),
            status: Status::Changed,
            impact: Impact::Note,
            versions: [None, None],
            bytes: [0; 2],
            changes: Vec::new(),
            files: Vec::new(),
        })
    }

    pub fn add_files(&mut self, entries: &[Compared<'_>], owners: &Owners<'a>) {
        for Compared { path, found, status, .. } in entries {
            let bytes = [found[0].size(), found[1].size()];
            for side in (0..2).filter(|side| bytes[*side] > 0) {
                self.of(owners.of(side, path)).bytes[side] += bytes[side];
            }
            if let Some(status) = *status {
                let targets = found.each_ref().map(|found| match found {
                    Found::Link(target) => Some(target.to_string_lossy().into()),
                    _ => None,
                });
                let executable = found.each_ref().map(Found::is_executable);
                let file = File { path: path.into(), status, bytes, executable, targets };
                self.of(owners.of_either(path)).files.push(file);
            }
        }
    }

    pub fn add_manifests(&mut self, sides: [&'a Side; 2], not_checked: &mut Vec<String>) {
        let (old, new) = match sides.map(|side| side.manifest.as_ref()) {
            [Some(old), Some(new)] => (old, new),
            [None, None] => return,
            [old, _] => {
                let tree = if old.is_none() { "old" } else { "new" };
                return not_checked
                    .push(format!("versions and origins: the {tree} tree has no manifest"));
            }
        };
        for name in old.components.iter().chain(&new.components).map(|one| one.name.as_str()) {
            let both = [old, new].map(|side| side.components.iter().find(|one| one.name == name));
            let group = self.of(Some(name));
            group.versions = both.map(|component| component?.version.clone());
            group.status = match both {
                [None, _] => Status::Added,
                [_, None] => Status::Removed,
                _ => Status::Changed,
            };
        }
        for component in &new.components {
            let earlier = old.components.iter().find(|one| one.name == component.name);
            let changes = earlier.map(|earlier| manifests::of_component(earlier, component));
            self.of(Some(&component.name)).changes.extend(changes.into_iter().flatten());
        }
        for (owner, change) in manifests::of_owners(old, new) {
            self.of(Some(owner)).changes.push(change);
        }
        self.of(None).changes.extend(manifests::of_settings(&old.policy, &new.policy));
    }

    pub fn finish(self, not_checked: Vec<String>) -> Diff {
        let bytes = [0, 1].map(|side| self.0.values().map(|group| group.bytes[side]).sum());
        let has_changed = |group: &Component| {
            group.status != Status::Changed
                || group.versions[0] != group.versions[1]
                || group.bytes[0] != group.bytes[1]
                || !group.changes.is_empty()
                || !group.files.is_empty()
        };
        let (mut components, unchanged): (Vec<_>, Vec<_>) =
            self.0.into_values().partition(has_changed);
        for component in &mut components {
            component
                .changes
                .sort_by(|a, b| (a.impact, a.kind, &a.path).cmp(&(b.impact, b.kind, &b.path)));
            component.impact = component.changes.first().map_or(Impact::Note, |worst| worst.impact);
        }
        components.sort_by_key(|component| (component.impact, component.name.is_none()));
        let unchanged = unchanged.into_iter().filter_map(|group| group.name).collect();
        Diff { components, unchanged, kernels: Vec::new(), bytes, not_checked }
    }
}
