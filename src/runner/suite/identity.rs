//! What a shard has tested, by content, so that shards on different machines can be compared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::plan::Part;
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
    /// Code that a test may have written, by its path. It counts where two shards both have it.
    #[serde(skip)]
    pub untracked: BTreeMap<String, String>,
}

impl Identity {
    pub fn of(context: &Context<'_>, parts: &[Part]) -> Result<Self> {
        let store = Store::locate(context.options.store.as_deref())?;
        let root = &context.harness.tree.root;
        let tree = digest(&contents(&store, root, readable(root)?)?);
        let mut untracked = BTreeMap::new();
        let build = match &context.suite.built {
            Some(built) => {
                let entries = walk::walk_all(&built.folder)?.into_iter();
                let regular = entries.filter(|(_, kind)| *kind == FileType::File);
                digest(&contents(&store, &built.folder, regular.map(|(path, _)| path).collect())?)
            }
            None => {
                let source = &context.places.source;
                let tracked = HashSet::from_iter(tracked_in(source));
                let mut code = contents(&store, source, code(context, &tracked)?)?;
                if runs_in_source(context, parts) {
                    let loose = code.extract_if(.., |(path, _)| !tracked.contains(path));
                    untracked.extend(loose.map(|(path, own)| (paths::show(path), own.short())));
                }
                let (code, options) = (digest(&code), context.options);
                Digest::of_value(&(code, &context.suite.text, &options.flags, &options.defines))
            }
        };
        Ok(Self { tree: tree.short(), build: build.short(), untracked })
    }

    /// A file that both have, with different contents.
    pub fn differing_file(&self, other: &Self) -> Option<&String> {
        let differs = |path, own| other.untracked.get(path).is_some_and(|theirs| theirs != own);
        self.untracked.iter().find(|(path, own)| differs(*path, *own)).map(|(path, _)| path)
    }
}

fn runs_in_source(context: &Context<'_>, parts: &[Part]) -> bool {
    let build = context.output.build();
    let mut folders = parts.iter().flat_map(|part| &part.tests).map(|test| test.folder());
    folders.any(|folder| folder.starts_with(&context.places.source) && !folder.starts_with(&build))
}

/// What cannot be listed cannot reach a test either. Python writes its caches as tests run.
fn readable(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = source::own_entries(root)?.into_iter();
    let entries = entries.filter(|(_, kind)| matches!(kind, Ok(FileType::File | FileType::Link)));
    let all = entries.map(|(path, _)| path);
    Ok(all.filter(|path| !paths::parent(path).ends_with("__pycache__")).collect())
}

/// Not every file of the source: tests and schedulers leave their logs there.
fn code(context: &Context<'_>, tracked: &HashSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let (suite, root) = (context.suite, &context.places.source);
    let named: Vec<_> = suite.file.programs.iter().flat_map(|group| group.named.clone()).collect();
    if !named.is_empty() {
        return Ok(named);
    }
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
fn contents(store: &Store, root: &Path, files: Vec<PathBuf>) -> Result<Vec<(PathBuf, Digest)>> {
    let hashes = Hashes::new(store, &format!("shard {root:?}"));
    let content = |whole: &Path| {
        let real = whole.canonicalize().ok()?;
        if let Some(inside) = real.strip_prefix(root).ok().filter(|_| real.is_dir()) {
            return Some(Digest::of(paths::bytes(inside)));
        }
        hashes.of(&real, &real.metadata().ok()?).ok()
    };
    let record = |path: PathBuf| {
        process::check_interrupt()?;
        Ok(content(&root.join(&path)).map(|own| (path, own)))
    };
    let all = files.into_par_iter().map(record).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().flatten().collect())
}

fn digest(contents: &[(PathBuf, Digest)]) -> Digest {
    let records = contents.iter().flat_map(|(path, own)| [paths::bytes(path), b"\0", own.as_ref()]);
    Digest::of(records.collect::<Vec<&[u8]>>().concat())
}
