//! What two manifests say of where a component came from, and of the tree's settings.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, Impact, Kind, clauses, difference};
use crate::format::listing::{Content, MANIFEST, Origin, OriginKind, package_name};
use crate::format::prose::plural;
use crate::model::manifest::{Component, Manifest, Policy};
use crate::sys::grouped;
use crate::sys::paths::show;

/// As many digits as `git log --oneline` shows for a large repository.
const COMMIT_DIGITS: usize = 12;

pub fn of_component(old: &Component, new: &Component) -> Vec<Change> {
    // An earlier release gave a compiled component no patches or defines, and its archive another hash.
    let are_recorded_alike = old.defines.is_some() == new.defines.is_some();
    let is_in = |origin: &Origin, others: &[Origin]| {
        let same = |other: &Origin| {
            let has_same_bytes = other.sha256 == origin.sha256
                || (!are_recorded_alike && origin.kind == OriginKind::Archive);
            has_same_bytes
                && (&other.name, &other.commit, other.dirty)
                    == (&origin.name, &origin.commit, origin.dirty)
        };
        others.iter().any(same)
    };
    let gone: Vec<&Origin> = old.origins.iter().filter(|one| !is_in(one, &new.origins)).collect();
    let mut added: Vec<&Origin> =
        new.origins.iter().filter(|one| !is_in(one, &old.origins)).collect();
    let is_one_swap = gone.len() == 1 && added.len() == 1;
    let mut changes = Vec::new();
    for origin in gone {
        let successor = added.iter().position(|other| is_one_swap || title(other) == title(origin));
        changes.push(origin_change(Some(origin), successor.map(|index| added.remove(index))));
    }
    changes.extend(added.into_iter().map(|origin| origin_change(None, Some(origin))));

    if are_recorded_alike {
        let patches = |one: &Component| {
            // Patches of different folders may share a name.
            let by_name =
                grouped(one.patches.iter().map(|patch| (patch.name.clone(), patch.sha256.short())));
            by_name.into_iter().map(|(name, hashes)| (name, hashes.join(", "))).collect()
        };
        changes.extend(of_named(Kind::Patch, "patch", [old, new].map(patches)));
        let defines = [old, new].map(|one| one.defines.clone().unwrap_or_default());
        changes.extend(of_named(Kind::Define, "define", defines));
    }
    if old.incremental != new.incremental {
        let which = if new.incremental { "new" } else { "old" };
        let message = format!("the {which} one was built with --incremental");
        changes.push(Change::new(Impact::Note, Kind::Incremental, "", message));
    }
    if old.license != new.license {
        let [was, is] = [old, new].map(|one| show(one.license.as_deref().unwrap_or("not stated")));
        let message = format!("its licence changed from {was} to {is}");
        let [from, to] = [old, new].map(|one| one.license.clone());
        changes.push(Change::new(Impact::Note, Kind::License, "", message).between(from, to));
    }
    changes
}

fn of_named(kind: Kind, noun: &str, [old, new]: [BTreeMap<String, String>; 2]) -> Vec<Change> {
    let change = |name: &String| {
        let message = match (old.get(name), new.get(name)) {
            (Some(was), Some(is)) if was == is => return None,
            (Some(was), Some(is)) => format!("the {noun} {name} changed from `{was}` to `{is}`"),
            (None, Some(is)) => format!("it now lists the {noun} {name}: `{is}`"),
            (was, None) => format!("it no longer lists the {noun} {name}: `{}`", was?),
        };
        let [from, to] =
            [&old, &new].map(|all| all.get(name).map(|value| format!("{name}={value}")));
        Some(Change::new(Impact::Note, kind, "", show(message)).between(from, to))
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(change).collect()
}

fn origin_change(old: Option<&Origin>, new: Option<&Origin>) -> Change {
    let whole = |origin: &Origin| format!("{} {}", title(origin), state(origin));
    let message = match (old, new) {
        (Some(old), Some(new)) if title(old) == title(new) => {
            // The same version can be built again, and the same commit edited.
            let [mut was, mut is] = [old, new].map(state);
            if was == is {
                [was, is] =
                    [old, new].map(|one| format!("{} (sha256 {})", state(one), one.sha256.short()));
            }
            format!("{} changed from {was} to {is}", title(new))
        }
        (Some(old), Some(new)) => format!("{} replaces {}", whole(new), whole(old)),
        (Some(old), None) => format!("it no longer has {}", whole(old)),
        (None, new) => format!("it now has {}", new.map(whole).unwrap_or_default()),
    };
    let exact = |origin: &Origin| {
        format!("{}@{}", origin.name, origin.commit.clone().unwrap_or(origin.sha256.to_string()))
    };
    Change::new(Impact::Note, Kind::Origin, "", show(message))
        .between(old.map(exact), new.map(exact))
}

/// What an origin is, whatever its version.
fn title(origin: &Origin) -> String {
    match package_name(origin.kind, &origin.name) {
        Some(name) => format!("the package {name}"),
        None => format!("the source {}", origin.name),
    }
}

fn state(origin: &Origin) -> String {
    match (&origin.commit, &origin.version) {
        (Some(commit), _) => {
            let edits = if origin.dirty { " with uncommitted changes" } else { "" };
            format!("commit {}{edits}", commit.chars().take(COMMIT_DIGITS).collect::<String>())
        }
        (None, Some(version)) => version.clone(),
        (None, None) => format!("sha256 {}", origin.sha256.short()),
    }
}

/// Files that another component installs now, each change with the name of the new owner.
pub fn of_owners<'a>(old: &Manifest, new: &'a Manifest) -> Vec<(&'a str, Change)> {
    let mut counts: BTreeMap<(&'a str, &str), usize> = BTreeMap::new();
    for entry in new.files.iter().filter(|entry| entry.content != Content::Folder) {
        let Some(earlier) = old.entry(&entry.path) else { continue };
        let (to, from) = (entry.component.as_str(), earlier.component.as_str());
        if to != from && !to.is_empty() && !from.is_empty() {
            *counts.entry((to, from)).or_default() += 1;
        }
    }
    let change = |((to, from), count): ((&'a str, &str), usize)| {
        let message = format!("it takes over {} from {}", plural(count, "file"), show(from));
        let change = Change::new(Impact::Note, Kind::Owner, "", message);
        (to, change.between([from.into()], [to.into()]))
    };
    counts.into_iter().map(change).collect()
}

/// The settings decide what `verify` lets pass, so a reviewer should see them change.
pub fn of_settings(old: &Policy, new: &Policy) -> Option<Change> {
    let (dropped, added) = difference(&settings(old), &settings(new));
    let clauses = clauses([("now have", &added), ("no longer have", &dropped)], 6)?;
    let message = show(format!("the settings of verify {clauses}"));
    Some(Change::new(Impact::Note, Kind::Settings, MANIFEST, message).between(dropped, added))
}

/// Each value as `KEY = JSON`, and each item of a list by itself.
fn settings(policy: &Policy) -> Vec<String> {
    let table = serde_json::to_value(policy).unwrap_or_default();
    let mut lines = Vec::new();
    for (key, value) in table.as_object().into_iter().flatten() {
        let items = value.as_array().filter(|items| !items.is_empty());
        let items = items.map_or(std::slice::from_ref(value), Vec::as_slice);
        lines.extend(items.iter().map(|item| format!("{key} = {item}")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn messages(old: &[(&str, &str, &str)], new: &[(&str, &str, &str)]) -> Vec<String> {
        let component = |origins: &[(&str, &str, &str)], digit: &str| -> Component {
            let origin = |&(kind, name, state): &(&str, &str, &str)| {
                let key = if kind == "git" { "commit" } else { "version" };
                json!({ "kind": kind, "name": name, "sha256": digit.repeat(64), key: state })
            };
            let origins: Vec<_> = origins.iter().map(origin).collect();
            serde_json::from_value(json!({ "name": "c", "origins": origins })).unwrap()
        };
        let changes = of_component(&component(old, "a"), &component(new, "b"));
        changes.into_iter().map(|change| change.message).collect()
    }

    #[test]
    fn packages_are_matched_by_name_whatever_their_version() {
        let old = [
            ("conda", "channel/linux-64/rocm-comgr-6.3.3-h1_0.conda", "6.3.3"),
            ("deb", "pool/main/n/numactl/libnuma1_2.0.16-1_amd64.deb", "2.0.16-1"),
            ("deb", "pool/main/z/zlib/zlib1g_1.2_amd64.deb", "1.2"),
        ];
        let new = [
            ("deb", "pool/main/n/numactl/libnuma1_2.0.19-1_amd64.deb", "2.0.19-1"),
            ("conda", "channel/linux-64/rocm-comgr-6.3.3-h1_1.conda", "6.3.3"),
            ("conda", "channel/linux-64/zstd-1.5-h2_0.conda", "1.5"),
        ];
        let expected = [
            "the package rocm-comgr changed from 6.3.3 (sha256 aaaaaaaaaaaaaaaa) to 6.3.3 (sha256 bbbbbbbbbbbbbbbb)",
            "the package libnuma1 changed from 2.0.16-1 to 2.0.19-1",
            "it no longer has the package zlib1g 1.2",
            "it now has the package zstd 1.5",
        ];
        assert_eq!(messages(&old, &new), expected);
    }

    #[test]
    fn a_source_shows_its_commits() {
        let [old, new] = ["1", "2"].map(|digit| digit.repeat(40));
        assert_eq!(
            messages(&[("git", "example.com/clr", &old)], &[("git", "example.com/clr", &new)]),
            ["the source example.com/clr changed from commit 111111111111 to commit 222222222222"]
        );
    }
}
