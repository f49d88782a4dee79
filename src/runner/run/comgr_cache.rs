//! A comgr cache for each state of a tree. comgr's own key misses a rebuilt LLVM or translator.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::home::Home;
use crate::format::digest::Digest;
use crate::model::environment::Layout;
use crate::model::manifest;
use crate::model::rocm::FACTS;
use crate::sys::files::{self, Stamp};
use crate::sys::{Result, paths};

const FOLDER: &str = "stage-comgr";
/// A persistent runner sees a new tree in every job; only the caches used last are kept.
const KEPT: usize = 16;

pub(super) fn folder(tree: &Layout, home: &Home) -> Result<PathBuf> {
    let caches = home.join(FOLDER);
    let own = caches.join(identity(tree).short());
    if let Ok(existing) = File::open(&own) {
        _ = existing.set_modified(SystemTime::now());
        return Ok(own);
    }
    let mut others = files::list(&caches)?;
    others
        .sort_by_cached_key(|cache| Reverse(cache.metadata().and_then(|own| own.modified()).ok()));
    // Another job may be using or removing the same cache.
    others.iter().skip(KEPT - 1).for_each(|old| _ = files::remove(old));
    fs_err::create_dir_all(&own)?;
    Ok(own)
}

/// Whether a folder is one of these caches, and with a tree, that tree's.
pub fn is_private(folder: &Path, tree: Option<&Layout>) -> bool {
    paths::parent(folder).ends_with(FOLDER)
        && tree.is_none_or(|tree| folder.ends_with(identity(tree).short()))
}

/// What `stat` says of the manifest and of each file that a compile could use. No file is read.
fn identity(tree: &Layout) -> Digest {
    let lists = &FACTS.variables.lists;
    let beside_clang: Vec<_> = FACTS.places.clang.iter().map(|bin| bin.join("../lib")).collect();
    let folders =
        [&lists["LD_LIBRARY_PATH"][..], &lists["PATH"], &beside_clang, &FACTS.places.bitcode]
            .concat();
    let entries = (tree.existing(&folders).into_iter()).flat_map(|folder| {
        let folder = tree.root.join(folder);
        // The stamp of a folder that cannot be listed still changes when a file in it is replaced.
        files::list(&folder).unwrap_or_else(|_| vec![folder])
    });
    let mut stamps: Vec<_> = entries
        .filter_map(|entry| {
            Some((entry.file_name()?.to_owned(), Stamp::of(&entry.symlink_metadata().ok()?)))
        })
        .collect();
    stamps.sort_by(|a, b| a.0.cmp(&b.0));
    let manifest = tree.root.join(manifest::PATH).metadata().ok().map(|own| Stamp::of(&own));
    let stamps = stamps.into_iter().map(|(_, stamp)| stamp).chain(manifest);
    let mut bytes = paths::bytes(&tree.root).to_vec();
    bytes.extend(stamps.flat_map(Stamp::to_bytes));
    Digest::of(bytes)
}
