//! Comparing two trees entry by entry.
//!
//! The bytes on disk are compared, not the manifests' hashes, so an edit after the build is seen.
//! Comparing is also several times faster than hashing.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::change::{Change, Impact, Kind};
use super::side::Side;
use crate::format::digest::Digest;
use crate::format::listing::{Content, MANIFEST, Mode};
use crate::model::elf;
use crate::model::tree::{Node, Text, Tree};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

/// `pack` and `image` make it from the manifest, so it differs only where that does.
const SBOM: &str = "share/stage/sbom.cdx.json";
/// A large file is shared between threads in parts of this size.
const PART: u64 = 4 << 20;
/// Two blocks stay in the processor's cache.
const BLOCK: u64 = 64 << 10;

/// What is at a path, short of a file's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Folder,
    Link(PathBuf),
    File { size: u64, mode: Mode },
    Special,
}

impl Found {
    pub fn is_executable(&self) -> bool {
        matches!(self, Self::File { mode: Mode::Executable, .. })
    }

    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Added,
    Removed,
    Changed,
    /// Only the execute bit differs.
    Mode,
}

pub struct Compared<'a> {
    pub path: &'a Path,
    /// In the old tree, and in the new.
    pub found: [Found; 2],
    /// `None` if both have the same.
    pub status: Option<Status>,
    /// For an entry that differs: whether each tree's is not what its own manifest records.
    pub is_edited: [bool; 2],
}

impl Compared<'_> {
    /// A program's lost execute bit, and edits since the build.
    pub fn changes(&self, new: &Tree) -> Vec<Change> {
        let mut changes = Vec::new();
        let is_program = match new.node(self.path) {
            Some(Node::Plain(Text::Script)) => true,
            node => node.and_then(Node::elf).is_some_and(|elf| elf.kind == elf::Kind::Program),
        };
        if is_program && self.found[0].is_executable() && !self.found[1].is_executable() {
            let message = format!("{} lost its execute bit", show(self.path));
            changes.push(Change::new(Impact::Breaking, Kind::ExecuteBit, self.path, message));
        }
        for (side, tree) in
            ["old", "new"].iter().enumerate().filter(|(side, _)| self.is_edited[*side])
        {
            let what = match (&self.found[side], &self.found[1 - side]) {
                (Found::Nothing, _) => "deleted from",
                (_, Found::Nothing) => "added to",
                _ => "edited in",
            };
            let message = format!("{} was {what} the {tree} tree after its build", show(self.path));
            changes.push(Change::new(Impact::Risky, Kind::Edited, self.path, message));
        }
        changes
    }
}

/// Every path of either tree, in byte order.
pub fn paths(trees: [&Tree; 2]) -> Vec<&Path> {
    let mut paths: Vec<&Path> =
        trees.into_iter().flat_map(Tree::entries).map(|(path, _)| path).collect();
    paths.sort_by_key(|path| path.as_os_str());
    paths.dedup_by_key(|path| path.as_os_str());
    paths
}

pub fn compare<'a>(sides: [&'a Side; 2]) -> Result<Vec<Compared<'a>>> {
    let trees = sides.map(|side| &side.tree);
    let mut paths = paths(trees);
    paths.retain(|path| ![MANIFEST, SBOM].iter().any(|own| path.as_os_str() == *own));
    let compare_path = |path: &'a Path| {
        let (found, status) = status(trees, path)?;
        let is_edited = match status {
            Some(status) => edited(sides, path, &found, status)?,
            None => [false; 2],
        };
        Ok(Compared { path, found, status, is_edited })
    };
    paths.into_par_iter().with_max_len(1).map(compare_path).collect()
}

/// What each tree has at `path`, and how that differs.
pub fn status(trees: [&Tree; 2], path: &Path) -> Result<([Found; 2], Option<Status>)> {
    let ((old, old_file), (new, new_file)) = (look(trees[0], path)?, look(trees[1], path)?);
    let is_empty = |tree: &Tree| tree.below(path).next().is_none();
    let status = match (&old, &new, old_file.zip(new_file)) {
        // A folder with something in it is reported through that.
        (Found::Nothing, Found::Folder, _) => is_empty(trees[1]).then_some(Status::Added),
        (Found::Folder, Found::Nothing, _) => is_empty(trees[0]).then_some(Status::Removed),
        (Found::Nothing, ..) => Some(Status::Added),
        (_, Found::Nothing, _) => Some(Status::Removed),
        (.., Some((a, b))) if old.size() == new.size() => match have_same_bytes(&a, &b)? {
            true => (old != new).then_some(Status::Mode),
            false => Some(Status::Changed),
        },
        _ => (old != new).then_some(Status::Changed),
    };
    Ok(([old, new], status))
}

struct Opened {
    disk: PathBuf,
    file: File,
    size: u64,
    identity: (u64, u64),
}

fn look(tree: &Tree, path: &Path) -> Result<(Found, Option<Opened>)> {
    let found = match tree.node(path) {
        None => Found::Nothing,
        Some(Node::Folder) => Found::Folder,
        Some(Node::Link(target)) => Found::Link(target.clone()),
        Some(Node::Special) => Found::Special,
        Some(Node::Unreadable(cause)) => {
            // The scan keeps only a short cause. Opening it again gives the whole error.
            let disk = tree.disk(path);
            files::open(&disk)?;
            return Err(files::naming(&disk)(Error::new(cause)));
        }
        Some(_) => {
            let disk = tree.disk(path);
            let (file, metadata) = files::open(&disk)?;
            let (size, identity) = (metadata.len(), (metadata.dev(), metadata.ino()));
            let found = Found::File { size, mode: Mode::of(metadata.mode()) };
            return Ok((found, Some(Opened { disk, file, size, identity })));
        }
    };
    Ok((found, None))
}

/// The files have one size.
fn have_same_bytes(a: &Opened, b: &Opened) -> Result<bool> {
    let part_is_same = |part: u64| {
        let (start, end) = (part * PART, a.size.min((part + 1) * PART));
        let mut blocks = [(); 2].map(|()| vec![0; BLOCK.min(end - start) as usize]);
        for offset in (start..end).step_by(BLOCK as usize) {
            for (own, block) in [a, b].iter().zip(&mut blocks) {
                block.truncate((end - offset) as usize);
                own.file.read_exact_at(block, offset).map_err(files::naming(&own.disk))?;
            }
            if blocks[0] != blocks[1] {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let parts = if a.identity == b.identity { 0 } else { a.size.div_ceil(PART) };
    // The first difference or error ends the search.
    let results = (0..parts).into_par_iter().map(part_is_same);
    results.find_any(|result| !matches!(result, Ok(true))).unwrap_or(Ok(true))
}

/// A file is hashed only if both manifests record the same bytes: then nothing else explains why
/// it differs, and only its hash tells which tree was edited.
fn edited(sides: [&Side; 2], path: &Path, found: &[Found; 2], status: Status) -> Result<[bool; 2]> {
    let recorded = sides.map(|side| side.recorded(path).map(|entry| &entry.content));
    let common_hash = match recorded {
        [Some(Content::File { sha256: old, .. }), Some(Content::File { sha256: new, .. })] => {
            Some(old).filter(|_| old == new && status == Status::Changed)
        }
        _ => None,
    };
    let is_edited = |index: usize| -> Result<bool> {
        let expected = match (recorded[index], &found[index]) {
            _ if sides[index].manifest.is_none() => return Ok(false),
            // Artifact uploads drop empty folders.
            (None | Some(Content::Folder), Found::Nothing | Found::Folder) => return Ok(false),
            (None, _) => Found::Nothing,
            (Some(Content::Folder), _) => Found::Folder,
            (Some(Content::Link { target }), _) => Found::Link(target.clone()),
            (Some(&Content::File { size, mode, .. }), _) => Found::File { size, mode },
        };
        Ok(match common_hash {
            _ if expected != found[index] => true,
            Some(hash) => Digest::of_file(&sides[index].tree.disk(path))? != *hash,
            None => false,
        })
    };
    let (old, new) = rayon::join(|| is_edited(0), || is_edited(1));
    Ok([old?, new?])
}
