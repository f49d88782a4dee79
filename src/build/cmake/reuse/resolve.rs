//! From paths as programs spelled them to the files that they meant.
//!
//! A path in the component's folder is named relative to it, and a file of the host absolutely.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::job::{self, Job, Run, State};
use super::names::{Id, Names};
use super::trace::{Trace, Traced, Uses};
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::watch::{self, Access};
use crate::sys::{paths, walk};

/// The kernel's MAXSYMLINKS.
const LINK_LIMIT: usize = 40;
/// The parts of a component's folder that last from one build to the next.
const LASTING: [&str; 2] = ["build", "source"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Folder,
    File,
    Nothing,
}

struct Place {
    real: PathBuf,
    found: Found,
    /// The links that lead there.
    links: Vec<PathBuf>,
}

/// What one spelling means to a job that reads it or looks for it.
struct Meaning {
    target: Option<Id>,
    found: Found,
    own_links: Vec<Id>,
    host_links: Vec<Id>,
}

/// A file of a ROCm of the host, and the program that read it.
pub type Leak = (Id, String);

pub struct Resolver<'a> {
    root: &'a Path,
    search_path: &'a SearchPath,
    /// Folders that the build could not see.
    hidden: &'a [PathBuf],
    names: &'a mut Names,
    places: HashMap<OsString, Rc<Place>>,
    meanings: HashMap<Id, Rc<Meaning>>,
    /// Files of the host that the build wrote are no inputs.
    written: HashSet<PathBuf>,
    leaks: Vec<Leak>,
}

/// Python reads a module's compiled form, which differs between machines, in place of its source.
fn python_source(file: &Path) -> Option<PathBuf> {
    let cache = file.parent().filter(|folder| folder.ends_with("__pycache__"))?;
    let module = paths::name(file).split('.').next()?;
    Some(cache.with_file_name(format!("{module}.py"))).filter(|source| source.exists())
}

impl<'a> Resolver<'a> {
    pub fn new(
        root: &'a Path,
        search_path: &'a SearchPath,
        hidden: &'a [PathBuf],
        names: &'a mut Names,
    ) -> Self {
        let (places, meanings, written, leaks) = Default::default();
        Self { root, search_path, hidden, names, places, meanings, written, leaks }
    }

    /// A run for each job of `trace`, in the same order.
    pub fn resolve(mut self, trace: &Trace) -> (Vec<Run>, Vec<Leak>) {
        for (raw, uses) in trace.jobs.iter().flat_map(|job| &job.uses) {
            if uses.has_any(&[Access::Write, Access::Update, Access::MoveTo]) {
                let place = self.place(trace.names.path(*raw), 0);
                self.written.insert(place.real.clone());
            }
        }
        let runs = trace.jobs.iter().map(|job| self.run(trace, job)).collect();
        (runs, self.leaks)
    }

    fn run(&mut self, trace: &Trace, traced: &Traced) -> Run {
        let [mut reads, mut looks, mut outputs, mut updated]: [Vec<Id>; 4] = Default::default();
        for (&raw, &uses) in &traced.uses {
            let meaning = self.meaning(trace, raw);
            if uses.has_any(&[Access::Create, Access::MoveTo, Access::Remove]) {
                self.note_entry(trace.names.path(raw), uses, &mut outputs, &mut looks);
            }
            if uses.has_any(&[Access::Read, Access::Look, Access::Write, Access::Update]) {
                reads.extend(&meaning.own_links);
            }
            let Some(target) = meaning.target else { continue };
            if uses.has(Access::Read) && meaning.found != Found::Nothing {
                reads.extend(meaning.host_links.iter().chain([&target]));
            }
            if self.names.path(target).is_relative() {
                let is_miss = uses.has(Access::Read) && meaning.found == Found::Nothing;
                looks.extend((is_miss || uses.has(Access::Look)).then_some(target));
                outputs.extend(uses.has_any(&[Access::Write, Access::Update]).then_some(target));
                updated.extend(uses.has(Access::Update).then_some(target));
            }
        }
        let key = |job: &Traced| job::key(&job.folder, &job.command);
        let job = Job {
            folder: self.names.id(traced.folder.strip_prefix(self.root).unwrap_or(&traced.folder)),
            parent: traced.parent.map(|parent| key(&trace.jobs[parent])),
            reads: reads.into_iter().collect(),
            looks: looks.into_iter().collect(),
            outputs: outputs.into_iter().collect(),
            is_partial: traced.is_partial,
            state: if traced.has_failed { State::Failed } else { State::Current },
        };
        Run {
            key: key(traced),
            job,
            updated: updated.into_iter().collect(),
            began: traced.began,
            ended: traced.ended,
        }
    }

    /// For the calls that act on a link itself, and not on what it leads to.
    fn note_entry(&mut self, raw: &Path, uses: Uses, outputs: &mut Vec<Id>, looks: &mut Vec<Id>) {
        let entry = match (raw.parent(), raw.file_name()) {
            (Some(folder), Some(name)) => self.place(folder, 0).real.join(name),
            _ => return,
        };
        let Some(id) = self.own(&entry) else { return };
        outputs.push(id);
        if uses.has(Access::Remove) {
            looks.push(id);
        }
        if uses.has(Access::MoveTo) && !entry.is_symlink() {
            for (inner, _) in walk::walk(&entry).unwrap_or_default() {
                outputs.extend(self.own(&entry.join(inner)));
            }
        }
    }

    fn own(&mut self, real: &Path) -> Option<Id> {
        let inner = real.strip_prefix(self.root).ok()?;
        LASTING.iter().any(|part| inner.starts_with(part)).then(|| self.names.id(inner))
    }

    fn meaning(&mut self, trace: &Trace, raw: Id) -> Rc<Meaning> {
        if let Some(known) = self.meanings.get(&raw) {
            return known.clone();
        }
        let spelled = trace.names.path(raw);
        let place = self.place(spelled, 0);
        let own_links = place.links.iter().filter_map(|link| self.own(link)).collect();
        let mut meaning = Meaning {
            target: self.own(&place.real),
            found: place.found,
            own_links,
            host_links: Vec::new(),
        };
        if let Some(reader) = trace.readers.get(&raw).filter(|_| self.is_host_input(&place)) {
            let file = python_source(&place.real).unwrap_or_else(|| place.real.clone());
            let id = self.names.id(&file);
            let links = || place.links.iter().filter(|link| !link.starts_with(self.root));
            meaning.target = Some(id);
            meaning.host_links = links().map(|link| self.names.id(link)).collect();
            if links().chain([&file]).any(|path| self.search_path.is_rocm_file(path)) {
                self.leaks.push((id, paths::show(paths::name(trace.names.path(*reader)))));
            }
        }
        self.meanings.entry(raw).or_insert(meaning.into()).clone()
    }

    /// The files of `/etc` differ between machines that build the same bytes.
    fn is_host_input(&self, Place { real, found, .. }: &Place) -> bool {
        *found == Found::File
            && !real.starts_with(self.root)
            && !real.starts_with("/etc")
            && !watch::is_virtual(real)
            && !self.written.contains(real)
    }

    /// Unlike the kernel's walk, this goes on past a missing folder, to name the path that was sought.
    fn place(&mut self, path: &Path, depth: usize) -> Rc<Place> {
        if let Some(known) = self.places.get(path.as_os_str()) {
            return known.clone();
        }
        let mut parts = path.components();
        let place = match (parts.next_back(), parts.as_path()) {
            (Some(last @ (Component::Normal(_) | Component::ParentDir)), folder) => {
                let folder = self.place(folder, depth);
                self.step(&folder, last, depth)
            }
            _ => Place { real: "/".into(), found: Found::Folder, links: Vec::new() },
        };
        self.places.entry(path.into()).or_insert(place.into()).clone()
    }

    fn step(&mut self, folder: &Place, last: Component<'_>, depth: usize) -> Place {
        let mut links = folder.links.clone();
        let real = match (last, folder.found) {
            (Component::ParentDir, Found::Folder) => {
                folder.real.parent().unwrap_or(&folder.real).into()
            }
            (Component::ParentDir, _) => folder.real.clone(),
            _ => folder.real.join(last),
        };
        // The links of `/proc/self` would lead to this process's files.
        let is_visible = folder.found == Found::Folder
            && !folder.real.starts_with("/proc")
            && !self.hidden.contains(&folder.real);
        let found = match is_visible.then(|| real.symlink_metadata().ok()).flatten() {
            Some(entry) if entry.is_symlink() && depth < LINK_LIMIT => {
                let target = folder.real.join(real.read_link().unwrap_or_default());
                let end = self.place(&target, depth + 1);
                links.extend([real].into_iter().chain(end.links.iter().cloned()));
                return Place { real: end.real.clone(), found: end.found, links };
            }
            Some(entry) if entry.is_dir() => Found::Folder,
            Some(entry) if entry.is_file() => Found::File,
            _ => Found::Nothing,
        };
        Place { real, found, links }
    }
}
