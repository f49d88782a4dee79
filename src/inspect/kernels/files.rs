//! The files in which to look for kernels.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::variant::Variant;
use crate::model::gpu_code::{self, Depth};
use crate::model::tree::{Node, Tree};
use crate::model::{elf, kernel};
use crate::sys::walk::{FileType, walk_all};
use crate::sys::{Result, files};

pub struct Files {
    pub(super) all: Vec<Labelled>,
    pub(super) origin: Origin,
}

pub struct Labelled {
    /// What results call the file.
    pub label: Arc<str>,
    pub path: PathBuf,
    /// Of code that a test compiled.
    pub variant: Option<Arc<Variant>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Tree,
    PartOfTree,
    OneFile,
}

impl Files {
    /// Links are left out, so that each file counts once.
    pub fn below(root: &Path) -> Result<Self> {
        let regular = walk_all(root)?.into_iter().filter(|(_, kind)| *kind == FileType::File);
        let all = regular.map(|(path, _)| Labelled::new(&path, root.join(&path))).collect();
        Ok(Self { all, origin: Origin::Tree })
    }

    pub fn one(path: &Path) -> Self {
        Self { all: vec![Labelled::new(path, path.into())], origin: Origin::OneFile }
    }

    /// Those of `paths` that are files of `tree`.
    pub(super) fn among(tree: &Tree, paths: &[&Path]) -> Self {
        let regular = paths.iter().filter(|path| tree.node(path).is_some_and(Node::is_file));
        let all = regular.map(|path| Labelled::new(path, tree.disk(path))).collect();
        Self { all, origin: Origin::PartOfTree }
    }
}

impl Labelled {
    pub fn new(label: &Path, path: PathBuf) -> Self {
        Self { label: label.to_string_lossy().into(), path, variant: None }
    }
}

pub(super) fn head(path: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    files::open(path)?.0.take(8).read_to_end(&mut head).map_err(files::naming(path))?;
    Ok(head)
}

/// Whether `path` is one file of compiled code, and not a tree in some form.
pub fn is_compiled_file(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let head = head(path)?;
    let has_gpu_code =
        || !gpu_code::read(path, Depth::Tables).is_ok_and(|own| own.units.is_empty());
    Ok(head.starts_with(elf::MAGIC)
        || head == b"!<arch>\n"
        || kernel::what_else(&head).is_some()
        || kernel::is_in_closed_format(path)
        || has_gpu_code())
}
