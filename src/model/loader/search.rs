//! The search for one name: which places, in which order, and what ends it.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;

use super::cache::Cache;
use super::load::{Attempt, Folder, Mapped, Outcome, Step};
use super::tokens;
use crate::model::elf::{Kind, Soname};
use crate::model::host::{Host, View};
use crate::model::tree::{Node, Text, Tree};
use crate::sys::follow::Dead;
use crate::sys::paths;

#[derive(PartialEq, Eq, Hash)]
enum SearchedPlace {
    /// Folders are never freed, so the pointer is a stable key.
    Folder(*const Folder),
    /// With whether the default folders are barred.
    Cache(bool),
}

#[derive(Clone)]
enum Candidate {
    Library(Rc<Mapped>),
    Skipped,
    EndsList,
}

type SearchResult = Result<Option<Rc<Mapped>>, Outcome>;
/// Answers that have been worked out, by a pair of names.
type Memo<T> = RefCell<HashMap<OsString, Rc<T>>>;

pub struct Loader<'a> {
    pub view: View<'a>,
    pub cache: Cache<'a>,
    library_path: Vec<PathBuf>,
    working_folder: PathBuf,
    subfolders: Vec<PathBuf>,
    folders: Memo<Folder>,
    mapped: Memo<Mapped>,
    answers: RefCell<HashMap<SearchedPlace, HashMap<Soname, Candidate>>>,
}

fn pair(first: &Path, second: &Path) -> OsString {
    [first.as_os_str(), second.as_os_str()].join("\0".as_ref())
}

impl<'a> Loader<'a> {
    pub fn new(view: View<'a>) -> Self {
        let host = view.host;
        Self {
            cache: Cache::parse(&host.cache, &host.glibc),
            library_path: tokens::split_library_path(&host.library_path),
            working_folder: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            subfolders: host.glibc.subfolders(),
            folders: Memo::default(),
            mapped: Memo::default(),
            answers: RefCell::default(),
            view,
        }
    }

    pub fn of_tree(host: &'a Host, tree: &'a Tree) -> Self {
        Self::new(View::new(host, Some(tree), Vec::new()))
    }

    pub fn without_library_path(self) -> Self {
        Self { library_path: Vec::new(), ..self }
    }

    /// Puts these folders at the front of `LD_LIBRARY_PATH`.
    pub fn searching_first(self, folders: &[PathBuf]) -> Self {
        Self { library_path: [folders, &self.library_path].concat(), ..self }
    }

    /// What a file with no search list would get for `name`.
    pub fn system_library(&self, name: &Soname) -> Option<Rc<Mapped>> {
        let defaults = self.view.host.glibc.default_folders.iter();
        let listed = self.cache.find(name.as_bytes()).map(Path::to_owned);
        let mut places =
            listed.into_iter().chain(defaults.map(|folder| folder.join(name.as_path())));
        places.find_map(|path| self.open_path(&path).ok().flatten())
    }

    pub(super) fn map_root(&self, path: &Path) -> Result<Mapped, String> {
        let absent = |_| "it does not exist".to_owned();
        let (folder, _) = self.view.follow(Path::new("/"), paths::parent(path)).map_err(absent)?;
        let name = Path::new(path.file_name().unwrap_or_default());
        match self.view.follow(&folder, name).map_err(absent)? {
            (real, Node::Binary(binary)) if binary.elf.is_ok() => Ok(Mapped {
                opened: folder.join(name),
                inside: self.view.inside(&real),
                in_rocm: self.view.in_rocm(&real),
                real,
                binary,
                folders: OnceCell::new(),
            }),
            (_, Node::Foreign) => Err("it is built for another processor".into()),
            (_, Node::Unreadable(cause)) => Err(cause),
            (_, node) => Err(refusal(&node).unwrap_or_default()),
        }
    }

    pub(super) fn expand_name(&self, by: &Mapped, name: &Soname) -> Soname {
        Soname::new(tokens::expand(
            name.as_path(),
            paths::parent(&by.opened),
            &self.view.host.glibc,
        ))
    }

    /// `by` and `rpath_owners`, whose DT_RPATH serves it, are indices into `objects`.
    pub(super) fn search(
        &self,
        objects: &[Rc<Mapped>],
        by: usize,
        rpath_owners: impl Iterator<Item = usize>,
        name: &Soname,
        attempts: &mut Vec<Attempt>,
    ) -> SearchResult {
        let elf = objects[by].elf();
        let origin = |object: usize| paths::parent(&objects[object].opened);
        if name.has_slash() {
            let folder = self.folder(paths::parent(name.as_path()), origin(by));
            attempts.push(Attempt { step: Step::Direct, folder: Some(folder) });
            return self.open_path(name.as_path());
        }

        let own_list = |object: usize| self.own_list(&objects[object]);
        for owner in rpath_owners.filter(|_| elf.runpath.is_none()) {
            if let Some(found) =
                self.search_list(Step::Rpath(owner), own_list(owner), name, attempts)?
            {
                return Ok(Some(found));
            }
        }
        let from_environment = self.list(self.library_path.iter().map(PathBuf::as_path), origin(0));
        let runpath = if elf.runpath.is_some() { own_list(by) } else { &[] };
        for (step, list) in [(Step::Environment, &from_environment[..]), (Step::Runpath, runpath)] {
            if let Some(found) = self.search_list(step, list, name, attempts)? {
                return Ok(Some(found));
            }
        }

        let defaults = &self.view.host.glibc.default_folders;
        attempts.push(Attempt { step: Step::Cache, folder: None });
        let is_barred = |path: &Path| {
            elf.no_default_folders && defaults.iter().any(|folder| path.starts_with(folder))
        };
        let listed = || self.cache.find(name.as_bytes()).filter(|path| !is_barred(path));
        let in_cache = || {
            Ok(listed()
                .map_or(Ok(None), |path| self.open_path(path))?
                .map_or(Candidate::Skipped, Candidate::Library))
        };
        if let Candidate::Library(found) =
            self.remembered(name, SearchedPlace::Cache(elf.no_default_folders), in_cache)?
        {
            return Ok(Some(found));
        }
        let defaults = defaults.iter().map(PathBuf::as_path).filter(|_| !elf.no_default_folders);
        self.search_list(Step::Default, &self.list(defaults, Path::new("/")), name, attempts)
    }

    fn list<'p>(&self, entries: impl Iterator<Item = &'p Path>, origin: &Path) -> Vec<Rc<Folder>> {
        entries.map(|entry| self.folder(entry, origin)).collect()
    }

    /// An object's DT_RUNPATH, or else its DT_RPATH.
    fn own_list<'m>(&self, object: &'m Mapped) -> &'m [Rc<Folder>] {
        let entries = || object.elf().search_list().into_iter().flat_map(|list| list.entries());
        object.folders.get_or_init(|| self.list(entries(), paths::parent(&object.opened)))
    }

    fn search_list(
        &self,
        step: Step,
        list: &[Rc<Folder>],
        name: &Soname,
        attempts: &mut Vec<Attempt>,
    ) -> SearchResult {
        for folder in list {
            attempts.push(Attempt { step, folder: Some(Rc::clone(folder)) });
            match self.remembered(name, SearchedPlace::Folder(Rc::as_ptr(folder)), || {
                self.search_folder(folder, name)
            })? {
                Candidate::Library(found) => return Ok(Some(found)),
                Candidate::Skipped => {}
                Candidate::EndsList => break,
            }
        }
        Ok(None)
    }

    fn search_folder(&self, folder: &Folder, name: &Soname) -> Result<Candidate, Outcome> {
        let mut last = if folder.ends_list { Candidate::EndsList } else { Candidate::Skipped };
        for existing in &folder.existing {
            // Only the error of the last try, in the folder itself, is looked at.
            last = self.open(existing, name.as_path())?;
            if matches!(last, Candidate::Library(_)) {
                break;
            }
        }
        Ok(last)
    }

    /// Nearly every process asks the same places for the same names.
    fn remembered(
        &self,
        name: &Soname,
        place: SearchedPlace,
        work_out: impl FnOnce() -> Result<Candidate, Outcome>,
    ) -> Result<Candidate, Outcome> {
        if let Some(known) = self.answers.borrow().get(&place).and_then(|names| names.get(name)) {
            return Ok(known.clone());
        }
        let answer = work_out()?;
        self.answers.borrow_mut().entry(place).or_default().insert(name.clone(), answer.clone());
        Ok(answer)
    }

    fn folder(&self, entry: &Path, origin: &Path) -> Rc<Folder> {
        let expanded = (tokens::from_origin(entry))
            .and_then(|way| self.view.once_installed(origin, way))
            .unwrap_or_else(|| tokens::expand(entry, origin, &self.view.host.glibc));
        let key = pair(entry, &expanded);
        if let Some(known) = self.folders.borrow().get(&key) {
            return Rc::clone(known);
        }
        let mut folder =
            Folder { entry: entry.into(), place: expanded, existing: Vec::new(), ends_list: false };
        match self.view.follow(&self.working_folder, &folder.place) {
            Ok((real, Node::Folder)) => {
                for subfolder in &self.subfolders {
                    if let Ok((found, Node::Folder)) = self.view.follow(&real, subfolder) {
                        folder.existing.push(found);
                    }
                }
                let name = self.view.inside(&real).or_else(|| self.view.in_rocm(&real));
                folder.place = name.unwrap_or(folder.place);
                folder.existing.push(real);
            }
            Err(Dead::Missing(_)) | Ok((_, Node::Unreadable(_))) => {
                let inside = self.view.inside(&folder.place).and_then(|path| paths::confine(&path));
                folder.place = inside.unwrap_or(folder.place);
            }
            _ => folder.ends_list = folder.place.is_relative(),
        }
        Rc::clone(self.folders.borrow_mut().entry(key).or_insert(Rc::new(folder)))
    }

    fn open_path(&self, path: &Path) -> SearchResult {
        let folder = self.folder(paths::parent(path), Path::new("/"));
        let (Some(folder), Some(name)) = (folder.existing.last(), path.file_name()) else {
            return Ok(None);
        };
        Ok(match self.open(folder, Path::new(name))? {
            Candidate::Library(found) => Some(found),
            _ => None,
        })
    }

    fn open(&self, folder: &Path, name: &Path) -> Result<Candidate, Outcome> {
        let opened = folder.join(name);
        if let Some(known) = self.mapped.borrow().get(opened.as_os_str()) {
            return Ok(Candidate::Library(Rc::clone(known)));
        }
        let (real, node) = match self.view.follow(folder, name) {
            Ok(found) => found,
            Err(Dead::Missing(_)) => return Ok(Candidate::Skipped),
            Err(_) => return Ok(Candidate::EndsList),
        };
        let inside = self.view.inside(&real);
        if let Some(reason) = refusal(&node) {
            let path = self.view.in_rocm(&opened).unwrap_or(opened);
            return Err(Outcome::Refused { path, inside, reason });
        }
        let Node::Binary(binary) = node else { return Ok(Candidate::Skipped) };
        let in_rocm = self.view.in_rocm(&real);
        let mapped =
            Rc::new(Mapped { opened, real, inside, in_rocm, binary, folders: OnceCell::new() });
        self.mapped.borrow_mut().insert(mapped.opened.clone().into(), Rc::clone(&mapped));
        Ok(Candidate::Library(mapped))
    }
}

/// Why ld.so gives up on meeting this entry, if it does.
fn refusal(node: &Node) -> Option<String> {
    Some(match node {
        Node::Binary(binary) => match &binary.elf {
            Ok(elf) if elf.kind == Kind::Library => return None,
            Ok(elf) if elf.kind == Kind::Program => "it is a program, not a library".into(),
            Ok(elf) if elf.is_for_other_system => "it is built for another operating system".into(),
            Ok(_) => "it is an object or debug file, not a library".into(),
            Err(cause) => cause.clone(),
        },
        Node::Plain(Text::LinkerScript) => "it is a linker script, which ld.so cannot load".into(),
        Node::Plain(Text::Empty) => "it is empty".into(),
        Node::Plain(_) => "it is not an ELF file".into(),
        Node::Folder => "it is a folder".into(),
        Node::Special => "it is not a regular file".into(),
        Node::Link(_) | Node::Foreign | Node::Unreadable(_) => return None,
    })
}
