//! Leaving entries out of the in-memory tree, without leaving dangling links or emptied folders.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::model::tree::{Node, Tree};
use crate::sys::paths;

/// Removes each entry for which `stays` is false, and the folders and links that then lead nowhere.
pub fn retain(tree: &mut Tree, stays: impl Fn(&Path, &Node) -> bool) {
    let mut holds_something: HashSet<&Path> = HashSet::default();
    let was_full: HashSet<&Path> = tree.entries().map(|(path, _)| paths::parent(path)).collect();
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

    // Repeat: removing a link or a folder can leave another link dangling.
    let mut live: Vec<PathBuf> =
        tree.links().map(|(path, _)| path.to_owned()).filter(|path| tree.has(path)).collect();
    while !gone.is_empty() {
        gone.iter().for_each(|path| _ = tree.unset(path));
        (live, gone) = live.into_iter().partition(|path| tree.has(path));
    }
}

/// Every folder, link and file that the kernel meets on its way along `path`.
pub fn steps(tree: &Tree, path: &Path) -> Vec<PathBuf> {
    let met = RefCell::new(Vec::new());
    _ = Node::follow(Path::new(""), path, |step| {
        tree.node(step).cloned().inspect(|_| met.borrow_mut().push(step.to_owned()))
    });
    met.into_inner()
}
