//! `--only runtime`: which entries serve only to build against a tree.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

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

/// Takes them out of the picture of a tree, with the folders and links that then lead to nothing.
pub fn trim(tree: &mut Tree) {
    let mut holds_something: HashSet<&Path> = HashSet::default();
    let was_full: HashSet<&Path> = tree.entries().map(|(path, _)| paths::parent(path)).collect();
    let stays =
        |path: &Path, node: &Node| matches!(node, Node::Binary(_)) || !is_for_building(path, node);
    for (path, node) in tree.entries() {
        let leads_on = match node {
            Node::Folder => !was_full.contains(path),
            Node::Link(_) => tree.resolve(path).map_or(true, |(real, node)| stays(&real, &node)),
            _ => true,
        };
        if leads_on && stays(path, node) {
            holds_something.extend(path.ancestors());
        }
    }
    let paths = tree.entries().map(|(path, _)| path);
    let mut gone: Vec<PathBuf> =
        paths.filter(|path| !holds_something.contains(path)).map(Path::to_owned).collect();

    // A link may lead through one that goes, or to a folder that has become empty.
    let mut live: Vec<PathBuf> =
        tree.links().map(|(path, _)| path.to_owned()).filter(|path| tree.has(path)).collect();
    while !gone.is_empty() {
        gone.iter().for_each(|path| _ = tree.unset(path));
        (live, gone) = live.into_iter().partition(|path| tree.has(path));
    }
}
