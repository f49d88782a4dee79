//! The files of one process, loaded in the order of ld.so.

use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;

use super::load::{Attempt, Load, Mapped, Outcome, Request, Step};
use super::search::Loader;
use crate::model::elf::{Kind, Soname};

const USUAL_OBJECTS: usize = 12;

/// How the first object of a process comes to be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Executed, or for a library `ld.so FILE`.
    Main,
    /// Opened by some other program, which has no search list of its own.
    Opened,
}

/// The objects of one process in load order. The first is the one asked about.
#[derive(Debug)]
pub struct Process {
    pub objects: Vec<Rc<Mapped>>,
    pub loads: Vec<Load>,
    start: Start,
    /// For each object, the one whose DT_RPATH it inherits.
    parents: Vec<Option<usize>>,
    names: HashMap<Soname, usize>,
    /// How many objects have had their needs loaded.
    expanded: usize,
}

impl Process {
    /// Loads `path`, an absolute path, with all that it needs.
    pub fn start(loader: &Loader<'_>, path: &Path, start: Start) -> Result<Self, String> {
        let mut root = loader.map_root(path)?;
        let is_program = root.elf().kind == Kind::Program;
        if is_program {
            // The kernel tells ld.so a program's real path.
            root.opened.clone_from(&root.real);
        }
        let interpreter = root.elf().interpreter.clone().filter(|_| is_program);
        let is_dynamic = !is_program || interpreter.is_some();
        let mut process = Self {
            objects: Vec::with_capacity(USUAL_OBJECTS),
            loads: Vec::with_capacity(2 * USUAL_OBJECTS),
            start,
            parents: Vec::with_capacity(USUAL_OBJECTS),
            names: HashMap::with_capacity_and_hasher(USUAL_OBJECTS, Default::default()),
            expanded: 0,
        };
        process.add(Rc::new(root), None);
        let host = loader.view.host;
        if is_dynamic {
            let interpreter = interpreter.unwrap_or_else(|| Soname::new(&host.glibc.interpreter));
            process.load(loader, 0, &interpreter, Request::Interpreter);
            // ld.so is already loaded when a library is opened.
            process.loads.truncate(usize::from(is_program));
            for name in &host.preloads {
                process.load(loader, 0, name, Request::Preload);
            }
        }
        process.expand(loader);
        Ok(process)
    }

    /// Has `caller` open a library at run time. Returns the index of the request in `loads`.
    pub fn dlopen(&mut self, loader: &Loader<'_>, caller: usize, name: &Soname) -> usize {
        let index = self.loads.len();
        self.load(loader, caller, name, Request::Dlopen);
        self.expand(loader);
        index
    }

    /// What `caller` would get for `name`, without loading it.
    pub fn would_find(
        &self,
        loader: &Loader<'_>,
        caller: usize,
        name: &Soname,
    ) -> Option<Rc<Mapped>> {
        match self.names.get(name) {
            Some(index) => Some(Rc::clone(&self.objects[*index])),
            None => loader
                .search(&self.objects, caller, self.rpath_owners(caller), name, &mut Vec::new())
                .ok()
                .flatten(),
        }
    }

    /// The object that answers to `name`.
    pub fn named(&self, name: &Soname) -> Option<&Mapped> {
        self.names.get(name).map(|index| &*self.objects[*index])
    }

    /// Breadth first, in tag order.
    fn expand(&mut self, loader: &Loader<'_>) {
        while let Some(object) = self.objects.get(self.expanded).cloned() {
            for need in &object.elf().needs {
                let request = if need.is_optional { Request::Auxiliary } else { Request::Linked };
                self.load(loader, self.expanded, &need.name, request);
            }
            self.expanded += 1;
        }
    }

    fn load(&mut self, loader: &Loader<'_>, by: usize, name: &Soname, request: Request) {
        let mut attempts = Vec::new();
        // Two objects that need `$ORIGIN/x` ask for two different things.
        let expanded =
            name.as_bytes().contains(&b'$').then(|| loader.expand_name(&self.objects[by], name));
        let asked = expanded.as_ref().unwrap_or(name);
        let outcome = match self.names.get(asked) {
            Some(index) => Outcome::Found(*index),
            None => {
                match loader.search(&self.objects, by, self.rpath_owners(by), asked, &mut attempts)
                {
                    Ok(Some(mapped)) => {
                        let same_file =
                            |known: &Rc<Mapped>| known.binary.identity == mapped.binary.identity;
                        let known = self.objects.iter().position(same_file);
                        let parent = (request != Request::Dlopen).then_some(by);
                        let index = known.unwrap_or_else(|| self.add(mapped, parent));
                        if self.objects[index].elf().soname.as_ref() != Some(asked) {
                            self.names.insert(asked.clone(), index);
                        }
                        Outcome::Found(index)
                    }
                    Ok(None) => Outcome::Missing,
                    Err(refused) => refused,
                }
            }
        };
        self.loads.push(Load { by, name: name.clone(), request, outcome, attempts });
    }

    fn add(&mut self, mapped: Rc<Mapped>, parent: Option<usize>) -> usize {
        let index = self.objects.len();
        if let Some(soname) = &mapped.elf().soname {
            self.names.entry(soname.clone()).or_insert(index);
        }
        self.objects.push(mapped);
        self.parents.push(parent);
        index
    }

    /// The objects whose DT_RPATH serves `object`: itself, its ancestors, and the main program.
    fn rpath_owners(&self, object: usize) -> impl Iterator<Item = usize> {
        let main = |child: usize| (self.start == Start::Main && child != 0).then_some(0);
        let line =
            std::iter::successors(Some(object), move |child| self.parents[*child].or(main(*child)));
        line.filter(|owner| self.objects[*owner].elf().uses_rpath())
    }

    /// "lib (RPATH $ORIGIN), then ld.so.cache, then the default folders".
    pub fn searched(&self, load: &Load) -> String {
        let mut places: Vec<String> = Vec::new();
        for attempt in &load.attempts {
            places.push(match attempt.step {
                Step::Cache | Step::Default => self.reason(load, attempt),
                _ => format!("{} ({})", attempt.folder_name(), self.reason(load, attempt)),
            });
        }
        places.dedup();
        places.join(", then ")
    }

    /// The rule of ld.so, and the file, that sent the search to this place.
    pub fn reason(&self, load: &Load, attempt: &Attempt) -> String {
        let entry = attempt.entry_text();
        match attempt.step {
            Step::Direct => "the name is a path".into(),
            Step::Rpath(owner) if owner != load.by => {
                let owner = crate::sys::paths::show(self.objects[owner].place());
                format!("RPATH {entry} of {owner}")
            }
            Step::Rpath(_) => format!("RPATH {entry}"),
            Step::Environment => "LD_LIBRARY_PATH".into(),
            Step::Runpath => format!("RUNPATH {entry}"),
            Step::Cache => "ld.so.cache".into(),
            Step::Default => "the default folders".into(),
        }
    }
}
