//! A script sees a fresh clone, with the user's edits and the patches made after it.
//!
//! Make trusts any output that is no older than its inputs, and `ar` keeps old members. So what git
//! ignores is left out, and so are the compiled files that it does not track. The rest is dated in
//! this order: compiled files, untracked files, the commit's, edited ones, patched ones. The first
//! follows from the bytes; the others are in the key.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::fetch::git::command::{edited_in, ignored_in, tracked_in};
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

/// The endings of what tools keep only to save time. A build is the same without it.
const CACHES: [&str; 7] = ["d", "Po", "Plo", "pyc", "gch", "pch", "cache"];

pub const ABOUT_LEFT_OUT: &str = "a script sees no file that git ignores, and no compiled one that \
    git does not track; `git add -f` an input, and remove or `exclude` anything else";

/// The order of a source's files by time, from 1.
#[derive(Debug)]
pub struct Ages {
    ranks: BTreeMap<PathBuf, u64>,
    /// Of the files that are as the commit or the archive has them.
    unchanged: u64,
}

fn is_among(listed: &BTreeSet<PathBuf>, entry: &Entry) -> bool {
    entry.path.ancestors().any(|above| listed.contains(above))
}

/// What `ask` lists in the checkout and in its submodules.
fn in_repositories(
    root: &Path,
    entries: &[Entry],
    ask: fn(&Path) -> Vec<PathBuf>,
) -> BTreeSet<PathBuf> {
    let folders = entries.iter().filter(|entry| entry.content == Content::Folder);
    let inner = folders.map(|entry| &*entry.path);
    let tops = inner.filter(|path| root.join(path).join(".git").exists());
    let below = |top: &Path| Vec::from_iter(ask(&root.join(top)).iter().map(|path| top.join(path)));
    tops.chain([Path::new("")]).flat_map(below).collect()
}

fn is_compiled(disk: &Path) -> Result<bool> {
    let mut head = Vec::new();
    files::open(disk)?.0.take(16).read_to_end(&mut head).map_err(files::naming(disk))?;
    Ok(COMPILED_HEADS.iter().any(|start| head.starts_with(start)))
}

/// Takes the leftovers out of `entries`, and returns those that may be inputs.
///
/// Where git tracks nothing, a compiled file may as well be an input, and stays.
/// A checkout that git refuses is like one outside git.
pub fn leave_out(root: &Path, entries: &mut Vec<Entry>) -> Vec<PathBuf> {
    let ignored = in_repositories(root, entries, |top| ignored_in(top).unwrap_or_default());
    let tracked = in_repositories(root, entries, tracked_in);
    let is_leftover = |entry: &mut Entry| {
        is_among(&ignored, entry)
            || (!tracked.is_empty()
                && !is_among(&tracked, entry)
                && is_compiled(&root.join(&entry.path)).unwrap_or(false))
    };
    let may_be_input = |entry: &Entry| {
        entry.content != Content::Folder
            && !entry.path.extension().is_some_and(|end| CACHES.iter().any(|own| end == *own))
    };
    let gone = entries.extract_if(.., is_leftover);
    gone.filter(may_be_input).map(|entry| entry.path).collect()
}

impl Ages {
    /// The rank of a compiled file.
    pub const COMPILED: u64 = 0;

    /// Untracked and edited files each keep the order of their own times.
    pub fn read(
        root: &Path,
        entries: &[Entry],
        by_patches: &BTreeSet<PathBuf>,
        is_users_folder: bool,
    ) -> Result<Self> {
        let list = |ask| is_users_folder.then(|| in_repositories(root, entries, ask));
        let (tracked, edited) = (list(tracked_in), list(edited_in).unwrap_or_default());
        let (mut older, mut newer, mut patched) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for entry in entries {
            let by_time = match &entry.content {
                Content::Folder | Content::Link { .. } => continue,
                _ if by_patches.contains(&entry.path) => {
                    patched.push(entry.path.clone());
                    continue;
                }
                _ if edited.contains(&entry.path) => &mut newer,
                _ if tracked.as_ref().is_some_and(|all| !is_among(all, entry)) => &mut older,
                _ => continue,
            };
            let time = fs_err::metadata(root.join(&entry.path))?.modified()?;
            by_time.entry(time).or_insert_with(Vec::new).push(entry.path.clone());
        }
        let unchanged = older.len() as u64 + 1;
        let later = newer.into_values().chain([patched]).zip(unchanged + 1..);
        let ranked = older.into_values().zip(1..).chain(later);
        let ranks = ranked.flat_map(|(all, rank)| all.into_iter().map(move |one| (one, rank)));
        Ok(Self { ranks: ranks.collect(), unchanged })
    }

    pub fn digest(&self) -> Digest {
        let ranks = Vec::from_iter(self.ranks.iter().map(|(path, n)| (paths::bytes(path), n)));
        Digest::of_value(&(ranks, self.unchanged))
    }

    pub fn is_untracked(&self, path: &Path) -> bool {
        self.ranks.get(path).is_some_and(|rank| *rank < self.unchanged)
    }

    /// The place in the order of a file whose bytes are at `disk`.
    pub fn rank(&self, entry: &Entry, disk: &Path) -> Result<u64> {
        Ok(match is_compiled(disk)? {
            true => Self::COMPILED,
            false => self.ranks.get(&entry.path).copied().unwrap_or(self.unchanged),
        })
    }
}
