//! The tree's own clang, and what it will ask for. It is read, never run.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::FACTS;
use crate::model::elf::{Image, Soname};
use crate::model::tree::Tree;

/// An optimiser compares a longer name in pieces of this size, so only its start is sure to be whole.
const WHOLE_START: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Known {
    driver_libraries: Vec<String>,
}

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
                && node.elf().is_some_and(|elf| elf.needs.iter().any(|need| need.name == *name))
        };
        let libraries = tree.libraries().filter(|library| is_driver(&library.name()));
        let libraries = libraries.map(|library| library.path.into()).collect();
        Some(Self { tree, program, libraries })
    }

    /// Whether its driver contains this name.
    pub fn knows(&self, name: &str) -> bool {
        let start = name.get(..WHOLE_START).unwrap_or(name);
        let contains =
            |path: &Path| Image::open(&self.tree.disk(path)).is_ok_and(|own| own.contains(start));
        self.libraries.iter().chain([&self.program]).any(|path| contains(path))
    }
}
