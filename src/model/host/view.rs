//! The files that a process sees: a host, with the tree under inspection laid over it.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::machine::{Host, node_on_disk};
use crate::format::wheel;
use crate::model::tree::{Node, Tree};
use crate::sys::follow::Dead;
use crate::sys::paths;

/// A second tree, which takes the place of some of the host's files.
pub struct NamedTree {
    pub tree: Tree,
    /// What a person calls its root, which may be a temporary copy.
    pub name: PathBuf,
    /// Whether a file of the host, by a path with no link in it, is to count as absent.
    pub replaces: Box<dyn Fn(&Path) -> bool>,
}

pub struct View<'a> {
    pub host: &'a Host,
    tree: Option<&'a Tree>,
    rocm: Option<&'a NamedTree>,
    /// Folders that are read from this machine even where the host is another.
    ordinary: Vec<PathBuf>,
    /// The folder `NAME.data`, if the tree is a wheel with one.
    wheel_data: OnceCell<Option<&'a Path>>,
    seen: RefCell<HashMap<OsString, Option<Node>>>,
}

impl<'a> View<'a> {
    pub fn new(host: &'a Host, tree: Option<&'a Tree>, ordinary: Vec<PathBuf>) -> Self {
        Self {
            host,
            tree,
            rocm: None,
            ordinary,
            wheel_data: OnceCell::new(),
            seen: RefCell::default(),
        }
    }

    pub fn with_rocm(self, rocm: &'a NamedTree) -> Self {
        Self { rocm: Some(rocm), ..self }
    }

    /// The path within the tree of a path with no link in it. A tree may be part of a sysroot.
    pub fn inside(&self, real: &Path) -> Option<PathBuf> {
        let tree = self.tree?;
        let inner = self.below(&tree.root, real)?;
        let is_rocms = |rocm: &NamedTree| {
            let root = &rocm.tree.root;
            *root != tree.root && root.starts_with(&tree.root) && self.below(root, real).is_some()
        };
        match tree.is_partial {
            true => tree.node(&inner).is_some_and(Node::is_file).then_some(inner),
            false => (!self.rocm.is_some_and(is_rocms)).then_some(inner),
        }
    }

    /// The folder of a wheel that `way` leads to from `origin` only once pip has installed both.
    pub fn once_installed(&self, origin: &Path, way: &Path) -> Option<PathBuf> {
        let (tree, start) = (self.tree?, self.inside(origin)?);
        let is_data = |path: &&Path| {
            paths::bytes(path).ends_with(b".data")
                && path.iter().count() == 1
                && tree.has(path.with_extension("dist-info"))
        };
        let data = self.wheel_data.get_or_init(|| tree.entries().map(|own| own.0).find(is_data));
        let folder =
            wheel::across_roots((*data)?, &start, way).into_iter().find(|own| tree.has(own));
        Some(tree.root.join(folder?))
    }

    /// What a person calls a path with no link in it, if it is the second tree's.
    pub fn in_rocm(&self, real: &Path) -> Option<PathBuf> {
        let rocm = self.rocm.filter(|_| self.inside(real).is_none())?;
        Some(rocm.name.join(self.below(&rocm.tree.root, real)?))
    }

    fn below(&self, root: &Path, real: &Path) -> Option<PathBuf> {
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
        let rocm = self.rocm.map(|rocm| &rocm.tree);
        let owner = (self.tree.zip(self.inside(path)))
            .or_else(|| rocm.and_then(|rocm| Some((rocm, self.below(&rocm.root, path)?))));
        let is_above = || self.tree.into_iter().chain(rocm).any(|tree| leads_to(&tree.root));
        let is_kept =
            |node: &Node| !node.is_file() || !self.rocm.is_some_and(|rocm| (rocm.replaces)(path));
        let node = match owner {
            // A tree that is a container's whole root does not contain the folders above itself.
            Some((tree, inner)) if tree.node(&inner).is_some() || self.rocm.is_none() => {
                tree.node(&inner).cloned().or_else(|| is_above().then_some(Node::Folder))
            }
            _ if is_above() || self.ordinary.iter().any(leads_to) => Some(Node::Folder),
            _ if self.ordinary.iter().any(|folder| path.starts_with(folder)) => {
                node_on_disk(path, self.host).filter(is_kept)
            }
            Some(_) => None,
            None => self.host.node(path).filter(is_kept),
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
