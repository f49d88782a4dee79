use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::prelude::*;
use crate::format::wheel;
use crate::inspect::verify::faults::KEEP_IN_ONE_PACKAGE;
use crate::inspect::verify::faults::{Diagnosis, End};
use crate::inspect::verify::survey::{self, Opens};
use crate::model::elf::{Elf, SearchList};
use crate::model::host::{Host, glibc};
use crate::model::loader::tokens::{self, Target};
use crate::model::loader::{Loader, Mapped, Outcome, Request, Step};
use crate::model::rocm::{self, Necessity};
use crate::model::tree::{Node, Object};

const ID: RuleId = RuleId::Runpath;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a RUNPATH or RPATH entry that is absolute, empty, relative to the working folder \
                or outside the prefix, and a library in the tree that is not on the RUNPATH of the file \
                that needs it",
        why: "Only entries that start at `$ORIGIN` and stay in the prefix mean the same on every \
              machine, so the others are errors whether or not their folder exists here. An empty \
              entry is the working folder. RUNPATH is not inherited: a library needs its own even \
              for the library beside it. DT_RPATH and DT_RUNPATH are both accepted.",
        fix: "link with `-Wl,-rpath,'$ORIGIN/../lib'`, or run `stage fix`.",
    },
    check,
};

/// One finding for a file's whole list.
fn bad_entries(model: &Model<'_>, object: Object<'_>) -> Option<Draft> {
    let (tag, profile) = (object.elf.search_tag(), model.options.profile);
    let mut faults: Vec<String> = Vec::new();
    let severity = if profile == Profile::Wheel || model.rocm.is_some() { Warning } else { Error };
    for entry in object.elf.search_list()?.entries() {
        let target = tokens::target(entry, paths::parent(object.path));
        faults.push(match (&target, profile) {
            (Target::Inside(_), _) => continue,
            // A wheel's neighbours are other packages, and a system's folders stay where they are.
            (Target::AboveTree, Profile::Wheel | Profile::System)
            | (Target::Absolute, Profile::System) => continue,
            (Target::Empty, _) => format!("an empty {tag} entry, which means the working folder"),
            (Target::Absolute, _) => format!("the absolute {tag} entry {}", show(entry)),
            (Target::WorkingFolder, _) => {
                format!("the {tag} entry {}, relative to the working folder", show(entry))
            }
            (Target::AboveTree, _) => {
                format!("the {tag} entry {}, outside the prefix", show(entry))
            }
        });
    }
    faults.dedup();
    let finding = |claim: &str| Finding::of_file(ID, severity, object.path, format!("has {claim}"));
    let finding = match &faults[..] {
        [] => return None,
        [only] => finding(only),
        many => {
            many.iter().fold(finding(&format!("{} bad {tag} entries", many.len())), Finding::detail)
        }
    };
    let help = match profile {
        Profile::Movable => {
            Help::or_fix("use only entries that start at $ORIGIN and stay in the prefix")
        }
        Profile::Wheel => "use only entries that start at $ORIGIN".into(),
        Profile::System => "use only entries that are absolute or start at $ORIGIN".into(),
    };
    Some(finding.help(help).caused_by(Cause::Own(faults.join("\n"))).latent())
}

/// Loads that succeed only as the files lie in the zip.
fn parted_by_pip(model: &Model<'_>) -> Vec<Draft> {
    let mut parted = BTreeSet::new();
    for process in model.runs().iter().map(|run| &run.process) {
        for load in process.loads.iter().filter(|load| !load.attempts.is_empty()) {
            let user = &process.objects[load.by];
            let library = load.found().and_then(|index| process.objects[index].inside.as_ref());
            let leads_there = |owner: &Mapped, library: &Path| {
                let entries = owner.elf().search_list().into_iter().flat_map(SearchList::entries);
                let (view, origin) = (&model.loader.view, paths::parent(&owner.opened));
                (entries.filter_map(tokens::from_origin))
                    .filter_map(|way| view.once_installed(origin, way))
                    .any(|folder| model.tree.root.join(paths::parent(library)) == folder)
            };
            let owner = match load.attempts.last().map(|attempt| &attempt.step) {
                Some(Step::Rpath(owner)) => &process.objects[*owner],
                _ => user,
            };
            if let Some((path, library)) = user.inside.as_ref().zip(library)
                && wheel::are_parted(path, library)
                && !leads_there(owner, library)
            {
                parted.insert((path, library));
            }
        }
    }
    let draft = |(user, library): (&PathBuf, &PathBuf)| {
        Finding::of_file(ID, Error, user, format!("cannot reach {} once installed", show(library)))
            .detail("pip puts each folder of NAME.data elsewhere, apart from the packages")
            .help(KEEP_IN_ONE_PACKAGE)
            .into()
    };
    parted.into_iter().map(draft).collect()
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts: Vec<Draft> =
        model.tree.objects().filter_map(|object| bad_entries(model, object)).collect();
    if model.is(Profile::Wheel) {
        drafts.extend(parted_by_pip(model));
    }
    for fault in model.faults() {
        let is_ours = matches!(fault.cause, Cause::Unreachable(_) | Cause::Misplaced(_));
        if !is_ours || fault.is_shadowed() || fault.necessity() != Necessity::Required {
            continue;
        }
        let Diagnosis { why, help } = fault.diagnosis();
        let headline = format!("{} cannot reach {}", show(&fault.user), fault.name);
        let finding =
            fault.finding(ID, Error, headline).detail(why).detail(fault.outcome()).help(help);
        let draft = finding
            .caused_by(Cause::Unreachable(fault.name.clone()))
            .symptom_of([fault.cause.clone()]);
        drafts.push(match fault.end {
            End::Host { .. } if !matches!(fault.cause, Cause::Misplaced(_)) => {
                draft.symptom_of([Cause::FromHost(fault.name.clone())])
            }
            _ => draft.effect(fault.effect()),
        });
    }
    drafts
}

/// Drops the entries that tie a file to one machine, then adds those that its loads need.
pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: repair };

/// For each file that has been given a new list, what it was at first.
type Originals = BTreeMap<PathBuf, Elf>;

fn repair(plan: &mut Plan<'_>) {
    let (mut originals, opens) =
        (Originals::default(), survey::opens_offered(&plan.tree, &plan.settings.offered));
    let objects = plan.tree.objects().filter(|object| object.elf.search_list().is_some());
    let cleaned: Vec<_> =
        objects.map(|object| (object.path.to_owned(), clean(plan, object, &opens))).collect();
    for (path, entries) in cleaned {
        set(plan, &mut originals, &path, entries);
    }

    // A library that has become reachable shows its own misses in the next round.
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
        plan.push(&path, action);
    }
}

/// The entries that stay inside the tree, with absolute ones translated where they can be.
fn clean(plan: &Plan<'_>, object: Object<'_>, opens: &Opens) -> Vec<PathBuf> {
    let old_path = plan.before_moves(object.path);
    let (folder, old_folder) = (paths::parent(object.path), paths::parent(&old_path));
    let is_wanted = |target: &Path| {
        plan.is_component() && target == Path::new("lib")
            || plan.tree.below(target).any(|(_, node)| node.is_library())
    };
    // An entry of another machine led nowhere here. It is revived only for what the file asks for.
    let is_asked_for = |target: &PathBuf| {
        let opened = opens.get(object.path).into_iter().flatten().flat_map(|open| &open.names);
        let mut names = object.elf.needs.iter().map(|need| &need.name).chain(opened);
        match plan.is_component() {
            true => is_wanted(target),
            false => {
                names.any(|name| !name.has_slash() && plan.tree.has(target.join(name.as_path())))
            }
        }
    };
    let is_wheel = plan.settings.profile == Profile::Wheel;
    let translate = |entry: &Path| match tokens::target(entry, old_folder) {
        // These lead a wheel to other packages, and to the ROCm of its user.
        Target::AboveTree if is_wheel => Some(entry.into()),
        Target::Absolute
            if is_wheel && rocm::is_under_opt(entry) && !entry.starts_with(&plan.tree.root) =>
        {
            Some(entry.into())
        }
        Target::Inside(target) if folder == old_folder && plan.after_moves(&target) == target => {
            Some(entry.into())
        }
        Target::Inside(target) => Some(plan.after_moves(&target))
            .filter(|t| is_wanted(t))
            .map(|t| tokens::origin_entry(folder, &t)),
        Target::Absolute => {
            let target = plan
                .below_known_root(entry)
                .or_else(|| plan.longest_tail(entry).filter(is_asked_for))?;
            Some(tokens::origin_entry(folder, &target))
        }
        _ => None,
    };
    let follow = |entry: &Path| {
        let kept = translate(entry);
        let known = kept.as_ref().map(|own| tokens::target(own, folder));
        let targets = plan.settings.followed.get(&(old_path.clone(), entry.into()));
        let targets = targets.into_iter().flatten().map(|target| plan.after_moves(target));
        let others = targets.filter(|target| known != Some(Target::Inside(target.clone())));
        Vec::from_iter(others.map(|target| tokens::origin_entry(folder, &target)).chain(kept))
    };
    object.elf.search_list().iter().flat_map(|list| list.entries()).flat_map(follow).collect()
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
    if is_same(&entries) || is_same(&distinct) || !plan.may_change(path) {
        return false;
    }
    let list = (!distinct.is_empty()).then(|| SearchList(paths::join_list(distinct)));
    let (rpath, runpath) = if as_rpath { (list, None) } else { (None, list) };
    originals.entry(path.into()).or_insert_with(|| old.clone());
    let node = Node::Binary(Arc::new(binary.with(Elf { rpath, runpath, ..old.clone() })));
    plan.tree.set(path, node);
    true
}

/// On a host with no files, every load either ends in the tree or is a miss to repair.
fn wanted_entries(
    plan: &Plan<'_>,
    opens: &Opens,
    changed: &Originals,
) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let (tree, settings) = (&plan.tree, plan.settings);
    let host = Host::empty(tree.arch);
    let loader = Loader::of_tree(&host, tree);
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
            // Do not edit a file only for a library that is allowed to come from the host.
            let is_harmless = is_optional
                || (!plan.is_component() && settings.policy.allows_from_host(&load.name));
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
