//! The files that a process sees: a host, with the tree under inspection laid over it.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::machine::{Host, node_on_disk};
use crate::model::tree::{Node, Tree};
use crate::sys::follow::Dead;
use crate::sys::paths;

pub struct View<'a> {
    pub host: &'a Host,
    tree: Option<&'a Tree>,
    /// Folders that are read from this machine even where the host is another.
    ordinary: Vec<PathBuf>,
    seen: RefCell<HashMap<OsString, Option<Node>>>,
}

impl<'a> View<'a> {
    pub fn new(host: &'a Host, tree: Option<&'a Tree>, ordinary: Vec<PathBuf>) -> Self {
        Self { host, tree, ordinary, seen: RefCell::default() }
    }

    /// The path within the tree of a path with no link in it. A tree may be part of a sysroot.
    pub fn inside(&self, real: &Path) -> Option<PathBuf> {
        let root = &self.tree?.root;
        let below = |path: &Path| {
            let rest = paths::bytes(path).strip_prefix(paths::bytes(root))?;
            let at_boundary = rest.is_empty() || root.parent().is_none();
            let rest = rest.strip_prefix(b"/").or(at_boundary.then_some(rest))?;
            Some(paths::from_bytes(rest).to_owned())
        };
        below(real).or_else(|| below(&self.host.disk(real).filter(|_| !self.host.is_live())?))
    }

    fn node(&self, path: &Path) -> Option<Node> {
        if let Some(known) = self.seen.borrow().get(path.as_os_str()) {
            return known.clone();
        }
        let leads_to = |folder: &PathBuf| folder.starts_with(path);
        let node = match (self.tree, self.inside(path)) {
            // A tree that is a container's whole root does not contain the folders above itself.
            (Some(tree), Some(inner)) => {
                tree.node(&inner).cloned().or_else(|| leads_to(&tree.root).then_some(Node::Folder))
            }
            (Some(tree), None) if leads_to(&tree.root) => Some(Node::Folder),
            _ if self.ordinary.iter().any(leads_to) => Some(Node::Folder),
            _ if self.ordinary.iter().any(|folder| path.starts_with(folder)) => {
                node_on_disk(path, self.host)
            }
            _ => self.host.node(path),
        };
        self.seen.borrow_mut().insert(path.into(), node.clone());
        node
    }

    /// Walks `path` from `folder`, which is absolute and has no link in it.
    pub fn follow(&self, folder: &Path, path: &Path) -> Result<(PathBuf, Node), Dead> {
        Node::follow(folder, path, |path| self.node(path))
    }

    /// Every entry that a walk has met so far.
    pub fn into_seen(self) -> impl Iterator<Item = (OsString, Node)> {
        self.seen.into_inner().into_iter().filter_map(|(path, node)| Some((path, node?)))
    }
}
