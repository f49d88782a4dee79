//! One of the two trees that are compared.

use std::path::Path;

use foldhash::HashMap;

use crate::format::listing::Entry;
use crate::inspect::verify::subject::Subject;
use crate::model::elf::{Arch, Image, Soname};
use crate::model::manifest::Manifest;
use crate::model::tree::{Object, Tree};
use crate::sys::paths::show;
use crate::sys::{Error, Result};

pub struct Side {
    pub tree: Tree,
    pub manifest: Option<Manifest>,
    /// Holds the files of an archive.
    _subject: Subject,
}

impl Side {
    /// `path` is a folder, a tar archive or a wheel.
    pub fn open(path: &Path) -> Result<Self> {
        if Image::open(path).is_ok() {
            let error = Error::new(format!("{} is one ELF file", show(path)));
            return Err(error.help("name the folder of its tree"));
        }
        let subject = Subject::open(path)?;
        let root = &subject.root;
        let (tree, manifest) =
            rayon::join(|| Tree::scan(root, Arch::NATIVE), || Manifest::read(root));
        Ok(Self { tree: tree?, manifest: manifest?, _subject: subject })
    }

    /// What the manifest says of a path.
    pub fn recorded(&self, path: &Path) -> Option<&Entry> {
        self.manifest.as_ref()?.entry(path)
    }
}

/// A tree's programs and libraries, by path and by the names that lead to them.
pub struct Objects<'a> {
    pub tree: &'a Tree,
    by_path: HashMap<&'a Path, Object<'a>>,
    pub providers: HashMap<Soname, Vec<&'a Path>>,
}

impl<'a> Objects<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        let by_path = tree.objects().map(|object| (object.path, object)).collect();
        Self { tree, by_path, providers: tree.providers() }
    }

    /// The program or library that a path leads to, through any links.
    pub fn at(&self, path: &Path) -> Option<Object<'a>> {
        self.by_path.get(self.tree.resolve(path).ok()?.0.as_path()).copied()
    }

    pub fn named(&self, name: &Soname) -> Option<Object<'a>> {
        self.at(self.providers.get(name)?.first()?)
    }

    /// `first`, then the tree's libraries that it needs, directly or not.
    pub fn loaded_with(&self, first: Object<'a>) -> Vec<Object<'a>> {
        let (mut loaded, mut next) = (vec![first], 0);
        while let Some(object) = loaded.get(next).copied() {
            for library in object.elf.needs.iter().filter_map(|need| self.named(&need.name)) {
                if loaded.iter().all(|known| known.path != library.path) {
                    loaded.push(library);
                }
            }
            next += 1;
        }
        loaded
    }
}
