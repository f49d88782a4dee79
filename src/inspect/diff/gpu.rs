//! GPUs that a file or a folder of kernels has lost or gained code for.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::change::{Change, Differences, Impact, Kind, clauses, difference};
use super::pairs::Pair;
use crate::model::gpu_code::{self, Scope, Survey};
use crate::model::rocm::GpuTarget;
use crate::model::tree::{Node, Tree};
use crate::sys::paths::show;

/// `changed` are the paths that differ.
pub fn compare(trees: [&Tree; 2], pairs: &[Pair<'_>], changed: &[&Path]) -> Differences {
    let may_matter = |node: &Node| node.elf().is_none_or(|elf| elf.has_gpu_code);
    if !changed.iter().any(|path| trees.iter().any(|tree| tree.node(path).is_some_and(may_matter)))
    {
        return Differences::default();
    }
    let survey = |tree| Survey::of(tree, Scope::Everything);
    let surveys: [Survey; 2] = rayon::join(|| survey(trees[0]), || survey(trees[1])).into();
    let successors: HashMap<&Path, &Path> = pairs.iter().map(|[a, b]| (a.path, b.path)).collect();
    let in_new_tree =
        |side: usize, path| successors.get(path).filter(|_| side == 0).map_or(path, |to| *to);

    let mut targets: BTreeMap<&Path, [Vec<String>; 2]> = BTreeMap::new();
    for (side, survey) in surveys.iter().enumerate() {
        let holders = survey.holders.iter();
        for holder in holders.filter(|holder| !matches!(holder.kind, gpu_code::Kind::SharedKernels))
        {
            let both = targets.entry(in_new_tree(side, &holder.path)).or_default();
            both[side].extend(holder.entries().map(|entry| entry.target.clone()));
        }
    }
    let (mut outcome, changed) =
        (Differences::default(), HashSet::from_iter(changed.iter().copied()));
    for (side, survey) in surveys.iter().enumerate() {
        for (path, cause) in &survey.unread {
            targets.remove(in_new_tree(side, path));
            let sentence = format!("the GPU targets of {}: {cause}", show(path));
            if changed.contains(path.as_path()) && !outcome.not_checked.contains(&sentence) {
                outcome.not_checked.push(sentence);
            }
        }
    }
    // A program or library that is gone is reported as such.
    let is_removed = |path: &Path| {
        trees[1].node(path).is_none()
            && trees[0].node(path).is_some_and(|node| node.elf().is_some())
    };
    let left = targets.into_iter().filter(|(path, _)| !is_removed(path));
    outcome.changes.extend(left.filter_map(|(path, [old, new])| change(path, old, new)));
    outcome
}

/// A lost target is breaking, unless the GPU can still run other code of the file.
fn change(path: &Path, mut old: Vec<String>, mut new: Vec<String>) -> Option<Change> {
    for targets in [&mut old, &mut new] {
        targets.sort_by(|a, b| gpu_code::sort_key(a).cmp(&gpu_code::sort_key(b)));
        targets.dedup();
    }
    let (lost, gained) = difference(&old, &new);
    // Code for `gfx90a` runs with xnack on and off, so both must still be served.
    let is_served = |target: &String| {
        let modes: &[&str] = if target.contains("xnack") { &[""] } else { &[":xnack+", ":xnack-"] };
        modes.iter().all(|mode| {
            let gpu = format!("{target}{mode}").parse::<GpuTarget>();
            gpu.is_ok_and(|gpu| new.iter().any(|code| gpu.runs(code)))
        })
    };
    let impact = match &lost[..] {
        [] => Impact::Note,
        _ if lost.iter().all(is_served) => Impact::Risky,
        _ => Impact::Breaking,
    };
    let clauses =
        clauses([("lost its code for", &lost), ("gained code for", &gained)], usize::MAX)?;
    let message = format!("{} {clauses}", show(path));
    Some(Change::new(impact, Kind::GpuTargets, path, message).between(lost, gained))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_target_is_breaking_unless_other_code_serves_the_gpu() {
        let list = |text: &str| text.split_whitespace().map(String::from).collect();
        for (old, new, expected) in [
            ("gfx90a gfx942 gfx90a", "gfx942 gfx90a", None),
            ("gfx90a", "gfx90a gfx942", Some(Impact::Note)),
            ("gfx90a gfx942", "gfx90a", Some(Impact::Breaking)),
            ("gfx90a", "", Some(Impact::Breaking)),
            ("gfx1100 gfx1101", "gfx11-generic", Some(Impact::Risky)),
            ("gfx11-generic", "gfx1100", Some(Impact::Breaking)),
            ("gfx942", "amdgcnspirv", Some(Impact::Risky)),
            ("gfx90a:xnack-", "gfx90a", Some(Impact::Risky)),
            ("gfx90a", "gfx90a:xnack-", Some(Impact::Breaking)),
            ("gfx90a", "gfx90a:xnack- gfx90a:xnack+", Some(Impact::Risky)),
        ] {
            let change = change(Path::new("lib/libx.so"), list(old), list(new));
            assert_eq!(change.map(|change| change.impact), expected, "{old} to {new}");
        }
    }
}
