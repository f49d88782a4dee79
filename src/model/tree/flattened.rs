//! Links that a zip archive or a git checkout turned into files which hold the link's text.
//!
//! A data file may hold a path too. So most such files count only in a tree where one is beyond
//! doubt: it is named like a library, stands for a program in `bin`, or is a folder of ROCm's layout.

use std::path::{Path, PathBuf};

use super::contents::Tree;
use super::node::{Node, Text};
use crate::sys::{files, paths};

const LONGEST_TARGET: u64 = 512;
const USUAL_FOLDER_LINKS: [&str; 6] = ["llvm", "amdgcn", "lib", "lib64", "lib/llvm", "lib/clang"];

/// Each with its target, which leads to an entry of the tree once all are links again.
pub fn flattened_links(tree: &Tree) -> Vec<(&Path, PathBuf)> {
    let is_certain = |path: &Path, node: &Node| match node {
        Node::Plain(Text::LinkTarget(_)) => true,
        Node::Plain(Text::Other) if is_in_bin(path) => {
            follow(tree, path).is_some_and(|(_, end)| is_program(&end))
        }
        Node::Plain(Text::Other) if USUAL_FOLDER_LINKS.iter().any(|own| path == Path::new(own)) => {
            matches!(follow(tree, path), Some((_, Node::Folder)))
        }
        _ => false,
    };
    if !tree.entries().any(|(path, node)| is_certain(path, node)) {
        return Vec::new();
    }
    let links = tree.entries().filter_map(|(path, node)| {
        let target = target(tree, path)?;
        let (real, end) = follow(tree, path)?;
        (is_certain(path, node) || is_likely(path, &target, &real, &end)).then_some((path, target))
    });
    links.collect()
}

fn is_in_bin(path: &Path) -> bool {
    paths::parent(path).ends_with("bin")
}

fn is_program(node: &Node) -> bool {
    matches!(node, Node::Binary(_) | Node::Plain(Text::Script))
}

/// A link is named like what it leads to, unlike `x.pth` or `share/x/current`.
fn is_likely(path: &Path, target: &Path, real: &Path, end: &Node) -> bool {
    let extension = |path: &Path| {
        let own = paths::name(path).rsplit_once('.')?.1;
        own.starts_with(char::is_alphabetic).then(|| own.to_owned())
    };
    let is_among_data = path.iter().any(|part| part == "share" || part == "etc");
    extension(path) == extension(real)
        && (extension(path).is_some() || matches!(end, Node::Folder) || is_program(end))
        && (!is_among_data || target.starts_with(".."))
}

/// The file's text, if that is one word with no end of line.
fn target(tree: &Tree, path: &Path) -> Option<PathBuf> {
    match tree.node(path)? {
        Node::Plain(Text::LinkTarget(target)) => Some(target.clone()),
        Node::Plain(Text::Other) => {
            let text = files::read(&tree.disk(path), LONGEST_TARGET).ok()?;
            (!text.is_empty() && text.iter().all(u8::is_ascii_graphic))
                .then(|| paths::from_bytes(&text).into())
        }
        _ => None,
    }
}

fn follow(tree: &Tree, path: &Path) -> Option<(PathBuf, Node)> {
    let at = |path: &Path| target(tree, path).map(Node::Link).or_else(|| tree.node(path).cloned());
    Node::follow(Path::new(""), path, at).ok()
}
