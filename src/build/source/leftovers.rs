//! Keeping a script from taking what a build by hand left in a folder for its own result.
//!
//! Make trusts any output that is no older than its inputs. So what git ignores is left out, and
//! the rest is dated in this order: compiled files, then the files that git does not track, by
//! their own times, then all others. The first follows from the bytes; the second is in the key.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::SourceFiles;
use crate::fetch::git::command::{ignored_in, tracked_in};
use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry};
use crate::model::elf;
use crate::sys::{Result, files, paths};

/// How objects, programs, archives, bitcode, bundles and precompiled headers start.
const COMPILED_HEADS: [&[u8]; 8] = [
    elf::MAGIC,
    b"!<arch>\n",
    b"!<thin>\n",
    b"BC\xc0\xde",
    b"__CLANG_OFFLOAD",
    b"CCOB",
    b"gpch",
    b"CPCH",
];

/// The files that git does not track, each with its rank by time, from 1.
#[derive(Debug, Default)]
pub struct Ages(BTreeMap<PathBuf, u64>);

fn is_among(listed: &BTreeSet<PathBuf>, entry: &Entry) -> bool {
    entry.path.ancestors().any(|above| listed.contains(above))
}

/// What `ask` lists in the checkout and in its submodules.
fn in_repositories(source: &SourceFiles, ask: fn(&Path) -> Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let folders = source.files.iter().filter(|entry| entry.content == Content::Folder);
    let inner = folders.map(|entry| &*entry.path);
    let tops = inner.filter(|path| source.root.join(path).join(".git").exists());
    let below =
        |top: &Path| Vec::from_iter(ask(&source.root.join(top)).iter().map(|path| top.join(path)));
    tops.chain([Path::new("")]).flat_map(below).collect()
}

/// A checkout that git refuses is like one outside git.
pub fn leave_out_ignored(source: &mut SourceFiles) {
    let ignored = in_repositories(source, |top| ignored_in(top).unwrap_or_default());
    source.files.retain(|entry| !is_among(&ignored, entry));
}

impl Ages {
    /// The rank of a compiled file.
    pub const COMPILED: u64 = 0;

    /// Of the files of a user's folder that no patch has changed.
    pub fn read(source: &SourceFiles) -> Result<Self> {
        let (tracked, mut by_time) = (in_repositories(source, tracked_in), BTreeMap::new());
        for (root, entry) in source.entries() {
            let is_file = matches!(entry.content, Content::File { .. });
            if is_file && root == source.root && !is_among(&tracked, entry) {
                let time = fs_err::metadata(root.join(&entry.path))?.modified()?;
                by_time.entry(time).or_insert_with(Vec::new).push(entry.path.clone());
            }
        }
        let ranked = by_time.into_values().zip(1..);
        Ok(Self(
            ranked.flat_map(|(all, rank)| all.into_iter().map(move |one| (one, rank))).collect(),
        ))
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(&Vec::from_iter(self.0.iter().map(|(path, n)| (paths::bytes(path), n))))
    }

    /// The place in the order of a file whose bytes are at `disk`.
    pub fn rank(&self, entry: &Entry, disk: &Path) -> Result<u64> {
        let mut head = Vec::new();
        files::open(disk)?.0.take(16).read_to_end(&mut head).map_err(files::naming(disk))?;
        if COMPILED_HEADS.iter().any(|start| head.starts_with(start)) {
            return Ok(Self::COMPILED);
        }
        Ok(self.0.get(&entry.path).copied().unwrap_or(self.0.len() as u64 + 1))
    }
}
