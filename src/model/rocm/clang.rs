//! The tree's own clang, and what it will ask for. It is read, never run.

use std::path::{Path, PathBuf};

use super::facts::FACTS;
use crate::model::elf::{Image, Soname};
use crate::model::tree::{Node, Tree};
use crate::sys::paths;

/// An optimiser compares a longer name in pieces of this size, so only its start is sure to be whole.
const WHOLE_START: usize = 16;

pub struct Clang<'a> {
    tree: &'a Tree,
    /// With every link followed.
    pub program: PathBuf,
    /// The libraries of the tree that it takes its driver from.
    libraries: Vec<PathBuf>,
}

impl<'a> Clang<'a> {
    /// The clang that `stage env` would choose.
    pub fn find(tree: &'a Tree) -> Option<Self> {
        let in_folder = |folder: &PathBuf| {
            FACTS.compilers.iter().find_map(|name| {
                tree.resolve(&folder.join(name)).ok().filter(|(_, node)| node.elf().is_some())
            })
        };
        let (program, node) = FACTS.places.clang.iter().find_map(in_folder)?;
        let is_driver = |name: &Soname| {
            FACTS.clang.driver_libraries.iter().any(|stem| stem == name.stem())
                && node.elf().is_some_and(|elf| elf.links(name))
        };
        let libraries = tree.libraries().filter(|library| is_driver(&library.name()));
        let libraries = libraries.map(|library| library.path.into()).collect();
        Some(Self { tree, program, libraries })
    }

    /// The LLVM major, from the name of its driver library, its file or its one resource folder.
    pub fn major(&self) -> Option<u32> {
        let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let of_library = |path: &PathBuf| number(Soname::of_file(path).major()?);
        (self.libraries.iter().find_map(of_library))
            .or_else(|| number(paths::name(&self.program).strip_prefix("clang-")?))
            .or_else(|| match &self.resource_folders()[..] {
                [only] => number(paths::name(only)),
                _ => None,
            })
    }

    /// Where it keeps a folder for each version, as seen from its real place.
    pub fn resources(&self) -> PathBuf {
        paths::parent(paths::parent(&self.program)).join("lib/clang")
    }

    /// Each `lib/clang/VERSION`, by that name.
    pub fn resource_folders(&self) -> Vec<PathBuf> {
        let base = self.resources();
        let lib64 = paths::parent(paths::parent(&base)).join("lib64/clang");
        let versions = |base: PathBuf| {
            let (real, _) = self.tree.resolve(&base).ok()?;
            let own = self.tree.below(&real).filter(|(path, node)| {
                path.parent() == Some(&real) && matches!(node, Node::Folder | Node::Link(_))
            });
            Some(own.filter_map(|(path, _)| Some(base.join(path.file_name()?))).collect::<Vec<_>>())
        };
        [base, lib64].into_iter().filter_map(versions).flatten().collect()
    }

    /// Whether its driver contains this name.
    pub fn knows(&self, name: &str) -> bool {
        let start = name.get(..WHOLE_START).unwrap_or(name);
        let contains =
            |path: &Path| Image::open(&self.tree.disk(path)).is_ok_and(|own| own.contains(start));
        self.libraries.iter().chain([&self.program]).any(|path| contains(path))
    }
}
