//! One of the two trees that are compared.

use std::path::Path;

use foldhash::HashMap;

use crate::format::listing::Entry;
use crate::model::elf::{Arch, Soname};
use crate::model::host::Host;
use crate::model::input::Input;
use crate::model::manifest::Manifest;
use crate::model::tree::{Object, Tree};
use crate::sys::Result;

pub struct Side {
    pub tree: Tree,
    pub manifest: Option<Manifest>,
    pub input: Input,
}

impl Side {
    pub fn open(input: Input) -> Result<Self> {
        let root = &input.root;
        let (tree, manifest) =
            rayon::join(|| Tree::scan(root, Arch::NATIVE), || Manifest::read(root));
        Ok(Self { tree: tree?, manifest: manifest?, input })
    }

    /// What the manifest says of a path.
    pub fn recorded(&self, path: &Path) -> Option<&Entry> {
        self.manifest.as_ref()?.entry(path)
    }

    /// A whole system is its own host. Any other tree has this machine, without the caller's variables.
    pub fn host(&self) -> Result<Host> {
        if let Some(system) = &self.input.system {
            return system.host();
        }
        let own = self.tree.holds_libc().then(|| Host::container(&self.tree.root)).transpose()?;
        match own.filter(|own| own.glibc.version.is_some()) {
            Some(own) => Ok(own),
            None => Ok(Host::new(None)?.with_library_path("")),
        }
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
        let linked = || self.by_path.get(self.tree.resolve(path).ok()?.0.as_path());
        self.by_path.get(path).or_else(linked).copied()
    }

    pub fn named(&self, name: &Soname) -> Option<Object<'a>> {
        self.at(self.providers.get(name)?.first()?)
    }
}
