//! What a shard has tested, by content, so that shards on different machines can be compared.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::source;
use crate::fetch::git::command::tracked_in;
use crate::format::digest::Digest;
use crate::model::tree::is_named_like_a_library;
use crate::store::{Hashes, Store};
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, files, paths, process};

const CODE_NAMES: [&str; 3] = ["CMakeLists.txt", "Makefile", "GNUmakefile"];
const CODE_ENDINGS: &str = "c cc cfg cl cmake cpp cu cuh cxx f90 h hh hip hpp hxx in inc ll mk \
                            mlir py s sh test";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub tree: String,
    /// Of the built folder, or else of the code and the settings that the shard has built from.
    pub build: String,
}

impl Identity {
    pub fn of(context: &Context<'_>) -> Result<Self> {
        let store = Store::locate(context.options.store.as_deref())?;
        let root = &context.harness.tree.root;
        let tree = digest(&store, root, readable(root)?)?;
        let build = match &context.suite.built {
            Some(built) => {
                let entries = walk::walk_all(&built.folder)?.into_iter();
                let regular = entries.filter(|(_, kind)| *kind == FileType::File);
                digest(&store, &built.folder, regular.map(|(path, _)| path).collect())?
            }
            None => {
                let code = digest(&store, &context.places.source, code(context)?)?;
                let options = context.options;
                Digest::of_value(&(code, &context.suite.text, &options.flags, &options.defines))
            }
        };
        Ok(Self { tree: tree.short(), build: build.short() })
    }
}

/// What cannot be listed cannot reach a test either. Python writes its caches as tests run.
fn readable(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = source::own_entries(root)?.into_iter();
    let entries = entries.filter(|(_, kind)| matches!(kind, Ok(FileType::File | FileType::Link)));
    let all = entries.map(|(path, _)| path);
    Ok(all.filter(|path| !paths::parent(path).ends_with("__pycache__")).collect())
}

/// Not every file of the source: tests and schedulers leave their logs there.
fn code(context: &Context<'_>) -> Result<Vec<PathBuf>> {
    let (suite, root) = (context.suite, &context.places.source);
    let named: Vec<_> = suite.file.programs.iter().flat_map(|group| group.named.clone()).collect();
    if !named.is_empty() {
        return Ok(named);
    }
    let tracked = HashSet::from_iter(tracked_in(root));
    let is_code = |path: &Path| {
        let ending = path.extension().unwrap_or_default();
        tracked.contains(path)
            || CODE_NAMES.contains(&paths::name(path))
            || CODE_ENDINGS.split(' ').any(|known| ending.eq_ignore_ascii_case(known))
            || is_named_like_a_library(path)
            || files::is_executable(&root.join(path))
    };
    let tree = &context.harness.tree.root;
    let is_trees = |path: &Path| tree.starts_with(root) && root.join(path).starts_with(tree);
    Ok(readable(root)?.into_iter().filter(|path| !is_trees(path) && is_code(path)).collect())
}

/// Modes and times do not count, since an artifact store may drop them.
fn digest(store: &Store, root: &Path, files: Vec<PathBuf>) -> Result<Digest> {
    let hashes = Hashes::new(store, &format!("shard {root:?}"));
    let content = |whole: &Path| {
        let real = whole.canonicalize().ok()?;
        if let Some(inside) = real.strip_prefix(root).ok().filter(|_| real.is_dir()) {
            return Some(Digest::of(paths::bytes(inside)));
        }
        hashes.of(&real, &real.metadata().ok()?).ok()
    };
    let record = |path: &PathBuf| {
        process::check_interrupt()?;
        let content = content(&root.join(path));
        Ok(content
            .map(|own| [paths::bytes(path), b"\0", own.as_ref()].concat())
            .unwrap_or_default())
    };
    Ok(Digest::of(files.par_iter().map(record).collect::<Result<Vec<_>>>()?.concat()))
}
