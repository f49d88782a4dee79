//! `--only runtime`: which entries serve only to build against a tree.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{compiling, trim};
use crate::model::rocm::clang::Clang;
use crate::model::tree::{Node, Tree, is_header};
use crate::report::Finding;
use crate::sys::{Result, paths};

const FOLDERS: [&str; 3] = ["cmake", "pkgconfig", "aclocal"];
const EXTENSIONS: [&str; 5] = ["a", "la", "cmake", "pc", "td"];

fn is_for_building(path: &Path, node: &Node) -> bool {
    let is_listed =
        |name, list: &[&str]| list.iter().any(|known| name == std::ffi::OsStr::new(known));
    let folder = if matches!(node, Node::Folder) { path } else { paths::parent(path) };
    is_header(path)
        || folder.iter().any(|part| is_listed(part, &FOLDERS))
        || node.is_file() && path.extension().is_some_and(|own| is_listed(own, &EXTENSIONS))
}

/// These entries, the ways to them, and all that is in them.
fn with_contents(tree: &Tree, mut pending: Vec<PathBuf>) -> HashSet<PathBuf> {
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

/// Returns a note if the headers stay.
pub fn apply(tree: &mut Tree, added: &HashSet<PathBuf>) -> Result<Option<Finding>> {
    // A clang that ships cannot run without its own headers and libraries.
    let mut needed = Clang::find(tree).map(|clang| clang.resource_folders()).unwrap_or_default();
    let note = compiling::need_of_headers(tree, |_| true)?;
    if note.is_some() {
        needed.extend(compiling::headers(tree).map(Path::to_owned));
    }
    let needed = with_contents(tree, needed);
    trim::retain(tree, |path, node| {
        matches!(node, Node::Binary(_) | Node::Foreign)
            || added.contains(path)
            || needed.contains(path)
            || !is_for_building(path, node)
    });
    Ok(note)
}
