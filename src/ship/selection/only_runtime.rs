//! `--only runtime`: which entries serve only to build against a tree.

use std::path::Path;

use super::trim;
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

pub fn apply(tree: &mut Tree) {
    trim::retain(tree, |path, node| {
        matches!(node, Node::Binary(_)) || !is_for_building(path, node)
    });
}
