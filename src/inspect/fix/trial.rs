//! Tries a plan on the loader model, and takes out each change that makes a load end worse.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::inspect::verify::repair::{Action, Barred, Change, Plan, Safety, Settings, Withheld};
use crate::inspect::verify::rules::REPAIRS;
use crate::inspect::verify::survey::{self, Opens};
use crate::inspect::verify::unread_in_tree;
use crate::model::elf::{Image, Kind, Soname};
use crate::model::host::Host;
use crate::model::loader::{Load, Loader, Mapped, Process, Request, Start, Step};
use crate::model::manifest::Manifest;
use crate::model::rocm::{Necessity, Open};
use crate::model::tree::{Node, Tree};
use crate::report::{Finding, RuleId};
use crate::sys::paths::show;

pub struct Repairs {
    /// In the order to make them.
    pub changes: Vec<Change>,
    pub withheld: Vec<Withheld>,
    /// What could not be read, and so may need a repair too.
    pub unread: Option<Finding>,
}

/// The changes that a tree needs while it is being built, when nothing of the host may count.
pub fn plan(tree: &Tree, settings: &Settings) -> Vec<Change> {
    plan_for(&Host::empty(tree.arch), tree, settings, None).changes
}

/// The changes that `tree` needs, apart from those after which something fails on `host`.
pub fn plan_for(
    host: &Host,
    tree: &Tree,
    settings: &Settings,
    manifest: Option<&Manifest>,
) -> Repairs {
    let (mut barred, mut withheld) = (Barred::default(), Vec::new());
    loop {
        let plan = Plan::new(tree.clone(), settings, manifest, REPAIRS, barred.clone());
        let known = barred.len();
        for (change, reason) in culprits(&plan, harms(host, tree, &plan)) {
            let move_of = |(from, to): &(PathBuf, PathBuf)| {
                let action = Action::MoveFrom(from.clone());
                (from.clone(), Change { path: to.clone(), action, ..*change })
            };
            // A folder moves as a whole or not at all.
            let changes = match change.rule {
                RuleId::Lib64 => plan.moved.iter().map(move_of).collect(),
                _ => vec![(change.path.clone(), change.clone())],
            };
            for (path, change) in changes {
                if barred.insert((change.rule, path)) {
                    tracing::debug!(
                        "{}: will not {}: {reason}",
                        show(&change.path),
                        change.describe()
                    );
                    withheld.push(Withheld { change, reason: reason.clone() });
                }
            }
        }
        if barred.len() == known {
            withheld.extend(plan.withheld);
            return Repairs { changes: plan.changes, withheld, unread: unread_in_tree(tree) };
        }
    }
}

struct Harm {
    reason: String,
    /// The entries that decided the loads which differ, the likeliest first.
    suspects: Vec<PathBuf>,
}

/// The change to blame for each harm. If none can be singled out, a wider set is blamed.
fn culprits<'p>(plan: &'p Plan<'_>, harms: Vec<Harm>) -> Vec<(&'p Change, String)> {
    let tried = || plan.changes.iter().filter(|change| change.safety == Safety::NeedsTrial);
    let by_path: HashMap<&Path, &Change> = tried()
        .filter(|change| change.rule != RuleId::Lib64)
        .map(|change| (&*change.path, change))
        .collect();
    let direct = |harm: &Harm| {
        Some((*harm.suspects.iter().find_map(|path| by_path.get(&**path))?, harm.reason.clone()))
    };
    let found: Vec<_> = harms.iter().filter_map(direct).collect();
    let Some(harm) = harms.first().filter(|_| found.is_empty()) else { return found };

    let stems: Vec<Soname> = harm.suspects.iter().map(|path| Soname::of_file(path)).collect();
    let is_namesake = |change: &Change| {
        stems.iter().any(|name| name.stem() == Soname::of_file(&change.path).stem())
    };
    let circles: [&dyn Fn(&Change) -> bool; 3] = [
        &|change| change.rule != RuleId::Lib64 && is_namesake(change),
        &|change| change.rule == RuleId::Lib64,
        &|_| true,
    ];
    let blamed = |is_in: &dyn Fn(&Change) -> bool| -> Vec<_> {
        tried().filter(|change| is_in(change)).map(|change| (change, harm.reason.clone())).collect()
    };
    circles.into_iter().map(blamed).find(|blamed| !blamed.is_empty()).unwrap_or_default()
}

/// A tree on a host, in which any entry can be started.
struct TreeOnHost<'a> {
    tree: &'a Tree,
    loader: Loader<'a>,
    opens: Opens,
}

impl<'a> TreeOnHost<'a> {
    fn new(host: &'a Host, tree: &'a Tree, opens: Opens) -> Self {
        Self { tree, loader: Loader::of_tree(host, tree), opens }
    }

    fn start(&self, path: &Path) -> Option<Process> {
        let (_, node) = self.loader.view.follow(&self.tree.root, path).ok()?;
        let start = match node.elf()?.kind {
            Kind::Program => Start::Main,
            Kind::Library => Start::Opened,
            Kind::Inert => return None,
        };
        Some(survey::run(&self.loader, &self.tree.root.join(path), start, &self.opens)?.process)
    }

    /// A file that calls `dlopen` is taken to open each library that it names and can find.
    fn add_likely_opens(&mut self, path: &Path) {
        let read =
            |image: Image| image.may_call_dlopen().ok()?.then(|| image.library_names().ok())?;
        let Some(constants) = Image::open(&self.tree.disk(path)).ok().and_then(read) else {
            return;
        };
        let Some(process) = self.start(path) else { return };
        let opens = self.opens.entry(path.into()).or_default();
        for name in constants.into_iter().map(|constant| constant.name) {
            if !opens.iter().any(|open| open.names.contains(&name))
                && process.would_find(&self.loader, 0, &name).is_some()
            {
                opens.push(Open { names: vec![name], necessity: Necessity::Expected });
            }
        }
    }

    /// The entries that made a load end where it did: the name found, and the owner of the list.
    fn deciders(&self, process: &Process, load: &Load) -> [Option<PathBuf>; 2] {
        let found =
            load.found().and_then(|index| self.loader.view.inside(&process.objects[index].opened));
        let owner = match load.attempts.last().map(|attempt| attempt.step) {
            Some(Step::Rpath(owner)) => owner,
            _ => load.by,
        };
        [found, process.objects[owner].inside.clone()]
    }
}

/// Starts every program and library by each of its names, before the plan and after it.
fn harms(host: &Host, tree: &Tree, plan: &Plan<'_>) -> Vec<Harm> {
    if plan.changes.iter().all(|change| change.safety == Safety::Safe) {
        return Vec::new();
    }
    let mut before = TreeOnHost::new(host, tree, survey::opens(tree));
    let edited = plan.changes.iter().filter(|own| matches!(own.action, Action::SearchList { .. }));
    for change in edited.filter(|_| !plan.is_component()) {
        before.add_likely_opens(&plan.before_moves(&change.path));
    }
    let opens = before.opens.iter().map(|(path, own)| (plan.after_moves(path), own.clone()));
    let after = TreeOnHost::new(host, &plan.tree, opens.collect());
    let mut harms = Vec::new();
    for (path, _) in
        tree.entries().filter(|(_, node)| matches!(node, Node::Binary(_) | Node::Link(_)))
    {
        let Some(old) = before.start(path) else { continue };
        let moved = plan.after_moves(path);
        let names = [Some(&*moved), (moved != path).then_some(path)];
        let processes: Vec<Process> =
            names.into_iter().flatten().filter_map(|name| after.start(name)).collect();
        if processes.is_empty()
            && !plan.changes.iter().any(|own| own.safety == Safety::Safe && own.path == path)
        {
            harms.push(Harm {
                reason: format!("{} would be gone", show(path)),
                suspects: vec![moved],
            });
            continue;
        }
        for new in processes {
            let Some(reason) = worse(&old, &new) else { continue };
            let mut suspects = Vec::new();
            for (was, is) in pairs(&old, &new).filter(|(was, is)| differ(&old, *was, &new, is)) {
                let [found, owner] = after.deciders(&new, is);
                let [old_found, old_owner] =
                    was.map(|was| before.deciders(&old, was)).unwrap_or_default();
                let user = new.objects[is.by].inside.clone();
                suspects.extend([found, old_found, old_owner, owner, user].into_iter().flatten());
            }
            suspects.push(path.into());
            let suspects = suspects.iter().map(|path| plan.after_moves(path)).collect();
            harms.push(Harm { reason: format!("{} {reason}", show(path)), suspects });
        }
    }
    harms
}

/// Each load of the new process, with the same user's load of that name in the old one.
fn pairs<'p>(
    old: &'p Process,
    new: &'p Process,
) -> impl Iterator<Item = (Option<&'p Load>, &'p Load)> {
    let key = |process: &Process, load: &'p Load| {
        ((load.by > 0).then(|| process.objects[load.by].name()), &load.name)
    };
    let earlier: HashMap<_, _> =
        old.loads.iter().rev().map(|load| (key(old, load), load)).collect();
    new.loads.iter().map(move |load| (earlier.get(&key(new, load)).copied(), load))
}

fn found<'p>(process: &'p Process, load: &Load) -> Option<&'p Mapped> {
    load.found().map(|index| &*process.objects[index])
}

fn differ(old: &Process, was: Option<&Load>, new: &Process, is: &Load) -> bool {
    let place = |mapped: &Mapped| (mapped.binary.identity, mapped.opened.clone());
    was.and_then(|was| found(old, was)).map(place) != found(new, is).map(place)
}

/// How `new` is worse than `old`, as the end of a sentence.
fn worse(old: &Process, new: &Process) -> Option<String> {
    let was_complete = old.is_complete();
    for (was, is) in pairs(old, new) {
        match (was.and_then(|was| found(old, was)), found(new, is)) {
            (Some(_), None) => return Some(format!("would no longer find {}", is.name)),
            (None, None) if was_complete && is.request == Request::Linked => {
                return Some(format!("would then need {}, which is found nowhere", is.name));
            }
            (Some(own), Some(other)) if own.inside.is_some() && other.inside.is_none() => {
                return Some(format!("would load {} in place of the tree's", show(&other.opened)));
            }
            _ => {}
        }
    }
    let files = |process: &Process| -> Vec<_> {
        process.objects.iter().map(|object| object.binary.identity).collect()
    };
    if !was_complete || files(old) == files(new) {
        return None;
    }
    let unbound = new.unbound();
    let was_unbound = if unbound.is_empty() { Default::default() } else { old.unbound() };
    unbound
        .difference(&was_unbound)
        .next()
        .map(|name| format!("would load libraries that lack {name}"))
}
