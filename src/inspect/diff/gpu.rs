//! The GPUs that the survey finds code for in the old tree, and in the new.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashMap;

use super::change::{Change, Differences, Impact, Kind, clauses};
use super::matched::Matched;
use crate::format::prose::some_of;
use crate::model::elf::Image;
use crate::model::gpu_code::{self, Depth, Entry, Holder, Runtime, Scope, Survey, Unit};
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;
use crate::sys::paths::show;

/// For how many of a holder's units something is true.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Share {
    None,
    Some,
    All,
}

/// What one tree has in one place.
struct Code<'a> {
    tree: &'a Tree,
    runtime: &'a Runtime<'a>,
    holders: Vec<&'a Holder>,
}

impl Code<'_> {
    fn share(&self, is_true: impl Fn(&Holder, &Unit) -> bool) -> Share {
        let units = self
            .holders
            .iter()
            .flat_map(|holder| holder.units.iter().map(move |unit| (holder, unit)));
        let answers: Vec<bool> = units.map(|(holder, unit)| is_true(holder, unit)).collect();
        match (answers.contains(&true), answers.contains(&false)) {
            (false, _) => Share::None,
            (true, true) => Share::Some,
            (true, false) => Share::All,
        }
    }

    fn has(&self, target: &str) -> Share {
        self.share(|_, unit| unit.entries.iter().any(|entry| entry.target == target))
    }

    /// Whether the runtime would choose some code for `gpu`, and could load it.
    fn serves(&self, gpu: &GpuTarget) -> Share {
        self.share(|holder, unit| {
            let is_listed = |entry: &Entry| match &holder.kind {
                gpu_code::Kind::Kernels(folder) => folder
                    .gaps(self.tree, gpu, &entry.target)
                    .is_ok_and(|gaps| !gaps.iter().any(|gap| gap.is_vital)),
                _ => true,
            };
            let loads = |entry: &&Entry| self.runtime.refusals(entry, gpu.processor()).is_empty();
            unit.chosen(gpu).into_iter().find(loads).is_some_and(is_listed)
        })
    }
}

pub fn compare(matched: &Matched<'_>) -> Differences {
    let mut found = Differences::default();
    if matched.changed.is_empty() {
        return found;
    }
    let trees = matched.sides.map(|side| &side.tree);
    let survey = |tree| Survey::of(tree, Scope::Everything);
    let surveys: [Survey; 2] = rayon::join(|| survey(trees[0]), || survey(trees[1])).into();
    let mut places = by_place(matched, &surveys);
    for (side, survey) in surveys.iter().enumerate() {
        for (path, cause) in &survey.unread {
            let successor = matched.successor(path).filter(|_| side == 0);
            let place = successor.map_or(path.as_path(), |new| new.path);
            // Code that has become corrupt is lost. Of code in an unknown format nothing is known.
            if side == 0 || !matches!(cause, gpu_code::Error::Corrupt(_)) {
                places.remove(place);
            }
            if matched.changed.contains(path.as_path()) {
                found.not_checked.push(format!("the GPU targets of {}: {cause}", show(path)));
            }
        }
    }
    let runtimes = trees.map(Runtime::of);
    for (path, [old, new]) in places {
        let is_shared = |holder: &&Holder| matches!(holder.kind, gpu_code::Kind::SharedKernels);
        let is_optional = old.iter().chain(&new).any(is_shared);
        // A program or library that is gone is reported as such.
        let is_removed = trees[1].node(path).is_none() && matched.objects[0].at(path).is_some();
        if is_removed || (is_optional && (old.is_empty() || new.is_empty())) {
            continue;
        }
        let code =
            |side: usize, holders| Code { tree: trees[side], runtime: &runtimes[side], holders };
        let (old, new) = (code(0, old), code(1, new));
        let whole = change(path, &old, &new);
        if whole.as_ref().is_none_or(|change| change.impact != Impact::Breaking) {
            let files = old.holders.iter().flat_map(|holder| holder.entries());
            let files = BTreeSet::from_iter(files.filter_map(|entry| entry.file.as_deref()));
            let changed = files.into_iter().filter(|file| matched.changed.contains(file));
            found.changes.extend(changed.filter_map(|file| spoilt(trees, file)));
        }
        if whole.as_ref().is_none_or(|change| change.impact == Impact::Note) {
            found.changes.extend(removed_files(&old, trees[1]));
        }
        found.changes.extend(whole.map(|change| match is_optional {
            true => Change { impact: change.impact.max(Impact::Risky), ..change },
            false => change,
        }));
    }
    found
}

/// Only risky, since the program that opened them may have changed too.
fn removed_files(old: &Code<'_>, new: &Tree) -> Option<Change> {
    let loose = old.holders.iter().filter(|own| matches!(own.kind, gpu_code::Kind::Alternatives));
    let files = loose.flat_map(|holder| holder.entries()).filter_map(|entry| entry.file.as_deref());
    let gone = BTreeSet::from_iter(files.filter(|file| !new.has(file)));
    let names = some_of(gone.iter().map(show), 3);
    let message = format!("programs can no longer load these code objects: {names}");
    let change = Change::new(Impact::Risky, Kind::Removed, gone.first()?, message);
    Some(change.between(gone.iter().map(show), []))
}

/// A program opens a loose file by its name, so no file beside it makes up for what it lost.
fn spoilt(trees: [&Tree; 2], file: &Path) -> Option<Change> {
    let targets = |tree: &Tree| {
        let disk = tree.disk(&tree.resolve(file).ok()?.0);
        let is_cut = Image::open(&disk)
            .is_ok_and(|own| own.describe().is_ok_and(|elf| elf.damage.is_some()));
        match gpu_code::read(&disk, Depth::Headers) {
            Ok(code) if !is_cut => Some(code.targets()),
            Ok(_) | Err(gpu_code::Error::Corrupt(_)) => Some(BTreeSet::new()),
            Err(_) => None,
        }
    };
    let (mut lost, now) = (targets(trees[0])?, targets(trees[1])?);
    lost.retain(|target| {
        let mut gpus =
            GpuTarget::of_code(target).members().into_iter().flat_map(|gpu| gpu.variants());
        !now.contains(target) && gpus.any(|gpu| !now.iter().any(|code| gpu.runs(code)))
    });
    let lost = Vec::from_iter(lost);
    let message =
        format!("{} {}", show(file), clauses([("lost its code for", &lost)], usize::MAX)?);
    Some(Change::new(Impact::Breaking, Kind::GpuTargets, file, message).between(lost, []))
}

/// The holders of both trees, by where they are in the new.
fn by_place<'a>(
    matched: &Matched<'a>,
    [old, new]: &'a [Survey; 2],
) -> BTreeMap<&'a Path, [Vec<&'a Holder>; 2]> {
    // Loose files go by their folder, and a single one by itself, so they are matched by the files.
    let loose_files = |holder: &'a Holder| {
        let is_loose = matches!(holder.kind, gpu_code::Kind::Alternatives);
        holder.entries().filter(move |_| is_loose).filter_map(|entry| entry.file.as_deref())
    };
    let mut places: BTreeMap<&Path, [Vec<&Holder>; 2]> = BTreeMap::new();
    let mut by_file: HashMap<&Path, &Path> = HashMap::default();
    for holder in &new.holders {
        by_file.extend(loose_files(holder).map(|file| (file, &*holder.path)));
        places.entry(&holder.path).or_default()[1].push(holder);
    }
    for holder in &old.holders {
        let moved = matched.successor(&holder.path).map(|new| new.path);
        let moved =
            moved.or_else(|| loose_files(holder).find_map(|file| by_file.get(file).copied()));
        places.entry(moved.unwrap_or(&holder.path)).or_default()[0].push(holder);
    }
    places
}

/// A lost target is breaking, unless its GPUs can still run other code in the same place.
fn change(path: &Path, old: &Code<'_>, new: &Code<'_>) -> Option<Change> {
    let entries = old.holders.iter().chain(&new.holders).flat_map(|holder| holder.entries());
    let mut targets =
        Vec::from_iter(BTreeSet::from_iter(entries.map(|entry| entry.target.as_str())));
    targets.sort_by(|a, b| gpu_code::sort_key(a).cmp(&gpu_code::sort_key(b)));
    let [mut whole, mut part, mut unusable, mut gained] = [(); 4].map(|()| Vec::new());
    let mut impact = Impact::Note;
    for target in targets {
        let (before, now) = (old.has(target), new.has(target));
        // Code for `gfx90a` runs with xnack on and off, so both must still be served.
        let mut gpus =
            GpuTarget::of_code(target).members().into_iter().flat_map(|gpu| gpu.variants());
        let is_served_less = |gpu: GpuTarget| {
            let served = new.serves(&gpu);
            served < Share::All && served < old.serves(&gpu)
        };
        let is_broken = before > Share::None && gpus.any(is_served_less);
        match now {
            Share::None => whole.push(target.to_owned()),
            _ if now < before => part.push(target.to_owned()),
            _ if now > before => gained.push(target.to_owned()),
            _ if is_broken && whole.is_empty() && part.is_empty() => {
                unusable.push(target.to_owned())
            }
            _ => {}
        }
        if is_broken || now < before {
            impact = impact.min(if is_broken { Impact::Breaking } else { Impact::Risky });
        }
    }
    let parts: [(&str, &[String]); 4] = [
        ("lost its code for", &whole),
        ("lost a part of its code for", &part),
        ("can no longer be loaded on", &unusable),
        ("gained code for", &gained),
    ];
    let message = format!("{} {}", show(path), clauses(parts, usize::MAX)?);
    Some(
        Change::new(impact, Kind::GpuTargets, path, message)
            .between([whole, part, unusable].concat(), gained),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::elf::Arch;
    use crate::model::gpu_code::Form;

    #[test]
    fn a_lost_target_is_breaking_unless_other_code_serves_the_gpu() {
        let folder = tempfile::tempdir().unwrap();
        let tree = Tree::scan(folder.path(), Arch::NATIVE).unwrap();
        // `|` parts the bundles of a library.
        let holder = |text: &str| {
            let entry = |target: &str| Entry { target: target.into(), ..Entry::default() };
            let unit = |text: &str| Unit {
                form: Form::Files,
                entries: text.split_whitespace().map(entry).collect(),
            };
            Holder {
                path: "x".into(),
                kind: gpu_code::Kind::FatBinary,
                units: text.split('|').map(unit).collect(),
            }
        };
        for (old, new, expected) in [
            ("gfx90a gfx942 gfx90a", "gfx942 gfx90a", None),
            ("gfx90a", "gfx90a gfx942", Some(Impact::Note)),
            ("gfx90a gfx942", "gfx90a", Some(Impact::Breaking)),
            ("gfx90a", "", Some(Impact::Breaking)),
            ("gfx1100 gfx1101", "gfx11-generic", Some(Impact::Risky)),
            ("gfx11-generic", "gfx1100", Some(Impact::Breaking)),
            ("gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013", Some(Impact::Risky)),
            ("gfx942", "amdgcnspirv", Some(Impact::Risky)),
            ("amdgcnspirv", "gfx942", Some(Impact::Breaking)),
            ("gfx90a:xnack-", "gfx90a", Some(Impact::Risky)),
            ("gfx90a", "gfx90a:xnack-", Some(Impact::Breaking)),
            ("gfx90a", "gfx90a:xnack- gfx90a:xnack+", Some(Impact::Risky)),
            ("gfx90a | gfx90a", "gfx90a | gfx90a | gfx90a", None),
            ("gfx90a gfx942", "gfx90a gfx942 | gfx90a", Some(Impact::Breaking)),
            ("gfx942 | gfx942", "gfx942 | amdgcnspirv", Some(Impact::Risky)),
        ] {
            let holders = [old, new].map(holder);
            let runtime = Runtime::of(&tree);
            let [before, now] = holders.each_ref().map(|one| Code {
                tree: &tree,
                runtime: &runtime,
                holders: vec![one],
            });
            let change = change(Path::new("x"), &before, &now);
            assert_eq!(change.map(|change| change.impact), expected, "{old} to {new}");
        }
    }
}
