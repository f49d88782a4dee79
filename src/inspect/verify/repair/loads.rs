//! Starts a tree's files in the model of ld.so, before a plan and after it, and finds what ends worse.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::{Action, Plan, Safety};
use crate::format::wheel;
use crate::inspect::verify::survey::{self, Opens};
use crate::model::elf::{Image, Kind, Soname};
use crate::model::host::{Host, glibc};
use crate::model::loader::{
    Load, Loader, Mapped, Process, Providers, Request, Start, Step, tokens,
};
use crate::model::rocm::{Necessity, Open};
use crate::model::tree::{Node, Tree, is_stub};
use crate::sys::paths::{self, show};

pub struct Harm {
    pub reason: String,
    /// The entries that decided the loads which differ, the likeliest first.
    pub suspects: Vec<PathBuf>,
}

/// A tree on a host, in which any entry can be started.
struct TreeOnHost<'a> {
    tree: &'a Tree,
    loader: Loader<'a>,
    opens: Opens,
}

impl<'a> TreeOnHost<'a> {
    fn new(host: &'a Host, tree: &'a Tree, opens: Opens) -> Self {
        Self { tree, loader: Loader::of_tree(host, tree).without_library_path(), opens }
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

    /// What is in the folders of the first object's search list, apart from the host's usual ones.
    fn names_in_reach(&self, process: &Process) -> Vec<Soname> {
        let (view, file) = (&self.loader.view, &process.objects[0]);
        let entries = file.elf().search_list().into_iter().flat_map(|list| list.entries());
        let mut found: Vec<PathBuf> = Vec::new();
        for entry in entries {
            let folder = tokens::expand(entry, paths::parent(&file.opened), &view.host.glibc);
            if folder.is_absolute()
                && !view.host.glibc.default_folders.contains(&folder)
                && let Ok((real, Node::Folder)) = view.follow(Path::new("/"), &folder)
            {
                match view.inside(&real) {
                    Some(inside) => {
                        let below = self.tree.below(&inside).map(|(path, _)| path);
                        found.extend(
                            below.filter(|own| paths::parent(own) == inside).map(Into::into),
                        );
                    }
                    None => found.extend(view.host.list_if_open(real)),
                }
            }
        }
        found.iter().map(|path| Soname::of_file(path)).collect()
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
pub fn harms(host: &Host, tree: &Tree, plan: &Plan<'_>) -> Vec<Harm> {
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
    let trial = Trial { before: &before, after: &after, plan, providers: RefCell::default() };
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
            harms.extend(trial.compare(path, &old, &new, ""));
        }
    }
    if harms.is_empty() && plan.settings.is_users_tree {
        let mut openers = HashMap::default();
        harms.extend(tree.objects().filter_map(|own| trial.any_open(own.path, &mut openers)));
    }
    harms
}

struct Trial<'t, 'a> {
    before: &'t TreeOnHost<'a>,
    after: &'t TreeOnHost<'a>,
    plan: &'t Plan<'t>,
    providers: RefCell<Providers>,
}

impl Trial<'_, '_> {
    /// Both processes start from `path`, and `when` says what else they have done.
    fn compare(&self, path: &Path, old: &Process, new: &Process, when: &str) -> Option<Harm> {
        let reason = worse(old, new, &mut self.providers.borrow_mut())?;
        let mut suspects = Vec::new();
        for (was, is) in pairs(old, new).filter(|(was, is)| differ(old, *was, new, is)) {
            let [found, owner] = self.after.deciders(new, is);
            let [old_found, old_owner] =
                was.map(|was| self.before.deciders(old, was)).unwrap_or_default();
            let user = new.objects[is.by].inside.clone();
            suspects.extend([found, old_found, old_owner, owner, user].into_iter().flatten());
        }
        suspects.push(path.into());
        let suspects = suspects.iter().map(|path| self.plan.after_moves(path)).collect();
        Some(Harm { reason: format!("{} {reason}{when}", show(path)), suspects })
    }

    /// A name for `dlopen` may be worked out at run time, so this tries each that the search list of
    /// `path` leads to. `openers` remembers which files call `dlopen`.
    fn any_open(&self, path: &Path, openers: &mut HashMap<(u64, u64), bool>) -> Option<Harm> {
        let (Self { before, after, .. }, moved) = (self, self.plan.after_moves(path));
        let (old, new) = (before.start(path)?, after.start(&moved)?);
        // DT_RPATH also serves all that the file loads.
        let is_inherited = old.objects[0].elf().uses_rpath();
        let served = old.objects.iter().enumerate().take(if is_inherited { usize::MAX } else { 1 });
        let mut names = None;
        for (caller, object) in served {
            let identity = object.binary.identity;
            if !*openers.entry(identity).or_insert_with(|| calls_dlopen(object)) {
                continue;
            }
            let same = new.objects.iter().position(|own| own.binary.identity == identity);
            let Some(later) = same else { continue };
            let in_reach = || [before.names_in_reach(&old), after.names_in_reach(&new)].concat();
            for name in &*names.get_or_insert_with(|| BTreeSet::from_iter(in_reach())) {
                let Some(was) = old.would_find(&before.loader, caller, name) else { continue };
                let is = new.would_find(&after.loader, later, name);
                // The same library has been tried by itself, though not under this file's DT_RPATH.
                let is_same = is.is_some_and(|is| is.binary.identity == was.binary.identity);
                if is_same && !(is_inherited && caller == 0) {
                    continue;
                }
                let (mut old, mut new) = (before.start(path)?, after.start(&moved)?);
                old.dlopen(&before.loader, caller, name);
                new.dlopen(&after.loader, later, name);
                let when = format!(", should {} open {name} with dlopen", show(object.place()));
                if let Some(harm) = self.compare(path, &old, &new, &when) {
                    return Some(harm);
                }
            }
        }
        None
    }
}

pub fn calls_dlopen(object: &Mapped) -> bool {
    let read = |disk: &Path| Image::open(disk).and_then(|image| image.may_call_dlopen());
    !glibc::includes(&object.name())
        && object.binary.disk.as_deref().is_some_and(|disk| read(disk).unwrap_or(true))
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
fn worse(old: &Process, new: &Process, known: &mut Providers) -> Option<String> {
    let was_complete = old.is_complete();
    for (was, is) in pairs(old, new) {
        let (before, now) = (was.and_then(|was| found(old, was)), found(new, is));
        let is_other =
            |now: &&Mapped| before.is_none_or(|own| own.binary.identity != now.binary.identity);
        if let Some(library) = now.filter(is_other).and_then(|now| now.inside.as_deref()) {
            if is_stub(library) {
                return Some(format!("would load {}, which looks like a stub", show(library)));
            }
            if new.objects[is.by].inside.as_ref().is_some_and(|by| wheel::are_parted(by, library)) {
                return Some(format!("would need {}, which pip installs elsewhere", show(library)));
            }
        }
        match (before, now) {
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
    let unbound = new.unbound(known);
    let was_unbound = if unbound.is_empty() { Default::default() } else { old.unbound(known) };
    unbound
        .difference(&was_unbound)
        .next()
        .map(|name| format!("would load libraries that lack {name}"))
}
