//! `--only runtime`: which entries serve only to build against a tree.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::trim;
use crate::model::rocm::clang::Clang;
use crate::model::tree::{Node, Tree};
use crate::sys::paths;

const FOLDERS: [&str; 4] = ["include", "cmake", "pkgconfig", "aclocal"];
const EXTENSIONS: [&str; 10] = ["h", "hh", "hpp", "hxx", "cuh", "a", "la", "cmake", "pc", "td"];

fn is_for_building(path: &Path, node: &Node) -> bool {
    let is_listed =
        |name, list: &[&str]| list.iter().any(|known| name == std::ffi::OsStr::new(known));
    let folder = if matches!(node, Node::Folder) { path } else { paths::parent(path) };
    folder.iter().any(|part| is_listed(part, &FOLDERS))
        || node.is_file() && path.extension().is_some_and(|own| is_listed(own, &EXTENSIONS))
}

/// A clang that ships cannot run without its own headers and libraries. With the ways to them.
fn compilers_own(tree: &Tree) -> HashSet<PathBuf> {
    let mut pending = Clang::find(tree).map(|clang| clang.resource_folders()).unwrap_or_default();
    let (mut own, mut folders) = (HashSet::default(), HashSet::default());
    while let Some(path) = pending.pop() {
        own.extend(trim::steps(tree, &path));
        if let Ok((real, Node::Folder)) = tree.resolve(&path)
            && folders.insert(real.clone())
        {
            pending.extend(tree.below(&real).map(|(path, _)| path.to_owned()));
        }
    }
    own
}

pub fn apply(tree: &mut Tree, added: &HashSet<PathBuf>) {
    let compilers_own = compilers_own(tree);
    trim::retain(tree, |path, node| {
        matches!(node, Node::Binary(_) | Node::Foreign)
            || added.contains(path)
            || compilers_own.contains(path)
            || !is_for_building(path, node)
    });
}
