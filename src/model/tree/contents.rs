//! The entries of a tree, and the questions that they answer.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::layout::is_public_folder;
use super::node::{Binary, Node};
use crate::format::digest::Digest;
use crate::model::elf::{Arch, Detail, Elf, Kind, Soname};
use crate::sys::follow::Dead;
use crate::sys::{Result, files, paths, walk};

#[derive(Clone)]
pub struct Tree {
    /// Absolute, with no link in it.
    pub root: PathBuf,
    /// Only files for this processor are judged; GPU code objects never are.
    pub arch: Arch,
    /// Whether it is only some files of its folder.
    pub is_partial: bool,
    /// By path from the root, in byte order: a folder comes before its contents.
    entries: BTreeMap<OsString, Node>,
    /// Where an entry still is on disk, while its move is only planned.
    moved_from: HashMap<PathBuf, PathBuf>,
}

/// A program or library of the tree's own processor.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub path: &'a Path,
    pub binary: &'a Arc<Binary>,
    pub elf: &'a Elf,
}

impl Object<'_> {
    /// Its SONAME, or else its file name.
    pub fn name(&self) -> Soname {
        self.elf.soname.clone().unwrap_or_else(|| Soname::of_file(self.path))
    }
}

/// Of `/`, only these are read. The rest is the kernel's, or people's own files.
const INSTALLED_FOLDERS: [&str; 8] = ["bin", "etc", "lib", "lib32", "lib64", "opt", "sbin", "usr"];

type Listing = Vec<(PathBuf, Result<walk::FileType>)>;

fn list(root: &Path) -> Result<Listing> {
    if root.parent().is_some() {
        return walk::walk(root);
    }
    let mut entries = Vec::new();
    for name in INSTALLED_FOLDERS.map(Path::new) {
        let Ok(metadata) = root.join(name).symlink_metadata() else { continue };
        entries.push((name.into(), Ok(metadata.file_type().into())));
        if metadata.is_dir() {
            let below = walk::walk(&root.join(name))?;
            entries.extend(below.into_iter().map(|(path, kind)| (name.join(path), kind)));
        }
    }
    Ok(entries)
}

/// A folder that may be listed but not entered is as closed as one that allows neither.
fn without_closed(root: &Path, mut listed: Listing) -> Result<Listing> {
    let enter = |folder: &Path| folder.join(".").metadata().map_err(files::naming(folder));
    enter(root)?;
    let mut closed: HashSet<PathBuf> = HashSet::default();
    for (path, kind) in &mut listed {
        if matches!(kind, Ok(walk::FileType::Folder))
            && let Err(error) = enter(&root.join(&path))
        {
            *kind = Err(error);
            closed.insert(path.clone());
        }
    }
    if !closed.is_empty() {
        listed.retain(|(path, _)| !path.ancestors().skip(1).any(|above| closed.contains(above)));
    }
    Ok(listed)
}

impl Tree {
    pub fn scan(root: &Path, arch: Arch) -> Result<Self> {
        let root = root.canonicalize().map_err(files::naming(root))?;
        let listed = without_closed(&root, list(&root)?)?;
        let nodes: Vec<_> = listed
            .par_iter()
            .map(|(path, kind)| match kind {
                Ok(kind) => Node::read(&root, path, *kind, arch, Detail::Whole),
                Err(error) => Node::unreadable(error.clone()),
            })
            .collect();
        Ok(Self {
            root,
            arch,
            is_partial: false,
            entries: listed.into_iter().map(|(path, _)| path.into()).zip(nodes).collect(),
            moved_from: HashMap::default(),
        })
    }

    /// Only these files, by paths with no link in them, in the nearest folder that holds them all.
    pub fn of_files(files: &[PathBuf], arch: Arch) -> Self {
        let mut above = files.iter().take(1).flat_map(|first| first.ancestors().skip(1));
        let root = above.find(|folder| files.iter().all(|file| file.starts_with(folder)));
        let root = root.unwrap_or(Path::new("/"));
        let (entries, moved_from) = Default::default();
        let mut this = Self { root: root.into(), arch, is_partial: true, entries, moved_from };
        for path in files.iter().filter_map(|file| file.strip_prefix(root).ok()) {
            this.set(path, Node::read(root, path, walk::FileType::File, arch, Detail::Whole));
        }
        this
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Node)> {
        self.entries.iter().map(|(path, node)| (Path::new(path), node))
    }

    /// The entry at exactly this path; no link is followed.
    pub fn node(&self, path: &Path) -> Option<&Node> {
        let is_root = path.as_os_str().is_empty();
        if is_root { Some(&Node::Folder) } else { self.entries.get(path.as_os_str()) }
    }

    /// Everything below a folder.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = (&Path, &Node)> + use<'_> {
        let start = folder.join("").into_os_string();
        let rest = self.entries.range(start.clone()..);
        rest.take_while(move |(path, _)| {
            path.as_encoded_bytes().starts_with(start.as_encoded_bytes())
        })
        .map(|(path, node)| (Path::new(path), node))
    }

    /// Follows links to an entry, as long as the way stays inside the tree.
    pub fn resolve(&self, path: &Path) -> Result<(PathBuf, Node), Dead> {
        Node::follow(Path::new(""), path, |path| self.node(path).cloned())
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.resolve(path.as_ref()).is_ok()
    }

    /// Whether the way to `path` meets an entry that could not be read, so that its end is unknown.
    pub fn hides(&self, path: &Path) -> bool {
        let is_met = Cell::new(false);
        _ = Node::follow(Path::new(""), path, |path| {
            let node = self.node(path).cloned();
            is_met.set(matches!(node, Some(Node::Unreadable(_))));
            node
        });
        is_met.get()
    }

    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        self.entries().filter_map(|(path, node)| {
            let Node::Binary(binary) = node else { return None };
            let elf = binary.elf.as_ref().ok().filter(|elf| elf.kind != Kind::Inert)?;
            Some(Object { path, binary, elf })
        })
    }

    pub fn libraries(&self) -> impl Iterator<Item = Object<'_>> {
        self.objects().filter(|object| object.elf.kind == Kind::Library)
    }

    /// The library with this name before `.so`; one in a public folder if there is a choice.
    pub fn library(&self, stem: &str) -> Option<Object<'_>> {
        let named = self.libraries().filter(|library| library.name().stem() == stem);
        named.min_by_key(|library| !is_public_folder(paths::parent(library.path)))
    }

    /// The processor that a file is for, even if it is not the tree's.
    pub fn arch_of(&self, path: &Path) -> Option<Arch> {
        let mut head = [0; 20];
        files::open(&self.disk(path)).ok()?.0.read_exact(&mut head).ok()?;
        Arch::of(&head)
    }

    pub fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.entries().filter_map(|(path, node)| match node {
            Node::Link(target) => Some((path, target.as_path())),
            _ => None,
        })
    }

    /// For each name that leads to a library, the entries that have it: public folders first.
    pub fn providers(&self) -> HashMap<Soname, Vec<&Path>> {
        let leads_to_library =
            |path: &&Path| self.resolve(path).is_ok_and(|(_, node)| node.is_library());
        let links = self.links().map(|(path, _)| path).filter(leads_to_library);
        let mut providers: HashMap<Soname, Vec<&Path>> = HashMap::default();
        for path in self.libraries().map(|library| library.path).chain(links) {
            providers.entry(Soname::of_file(path)).or_default().push(path);
        }
        for places in providers.values_mut() {
            places
                .sort_by_key(|path| (!is_public_folder(paths::parent(path)), path.iter().count()));
        }
        providers
    }

    /// The path of a library's SONAME link, if there is one beside it, and otherwise its own.
    pub fn by_soname(&self, library: Object<'_>) -> PathBuf {
        let named = paths::parent(library.path).join(library.name().as_path());
        if self.has(&named) { named } else { library.path.into() }
    }

    /// Whether two files have the same contents.
    pub fn same_bytes(&self, a: &Path, b: &Path) -> bool {
        let (a, b) = (self.disk(a), self.disk(b));
        matches!((a.metadata(), b.metadata()), (Ok(a), Ok(b)) if a.len() == b.len())
            && matches!((Digest::of_file(&a), Digest::of_file(&b)), (Ok(a), Ok(b)) if a == b)
    }

    /// Whether it is the root of a system, or that root's `usr`.
    pub fn holds_libc(&self) -> bool {
        self.libraries().any(|library| {
            library.name().as_bytes() == b"libc.so.6"
                && is_public_folder(paths::parent(library.path))
        })
    }

    /// Where to read an entry's bytes.
    pub fn disk(&self, path: &Path) -> PathBuf {
        self.root.join(self.moved_from.get(path).map_or(path, PathBuf::as_path))
    }

    /// Changes the tree in memory only. Missing folders above are added.
    pub fn set(&mut self, path: &Path, node: Node) {
        for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            self.entries.entry(folder.into()).or_insert(Node::Folder);
        }
        self.entries.insert(path.into(), node);
    }

    /// From now on, the entry `path` is read from the file `disk`, which is outside the tree.
    pub fn replace_file(&mut self, path: &Path, disk: &Path) {
        let node = Node::read(Path::new(""), disk, walk::FileType::File, self.arch, Detail::Whole);
        self.set(path, node);
        self.moved_from.insert(path.into(), disk.into());
    }

    /// From now on, the entry `path` is that of `other`.
    pub fn take_from(&mut self, other: &Self, path: &Path) {
        if let Some(node) = other.node(path) {
            self.set(path, node.clone());
            self.moved_from.insert(path.into(), other.disk(path));
        }
    }

    pub fn unset(&mut self, path: &Path) -> Option<Node> {
        self.entries.remove(path.as_os_str())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) {
        if let Some(node) = self.unset(from) {
            self.set(to, node);
            self.moved_from.insert(to.into(), from.into());
        }
    }
}
