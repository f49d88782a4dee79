//! The files of a folder and their hashes.

use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::git::command::tracked_in;
use crate::format::archive::FILE_LIMIT;
use crate::format::digest::Digest;
use crate::format::listing::{self, Content, Entry, Mode};
use crate::store::{self, Hashes, Store};
use crate::sys::files;
use crate::sys::walk::{self, DEPTH_LIMIT, ENTRY_LIMIT};
use crate::sys::{Error, Result, paths, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Leaves out `.git`, build folders and prefixes, and follows links that leave the folder.
    Source,
    /// Everything as it is.
    Package,
}

#[derive(Debug)]
pub struct Index {
    pub root: PathBuf,
    /// Each folder before its contents.
    pub files: Vec<Entry>,
    pub digest: Digest,
}

struct Scan<'a> {
    root: &'a Path,
    /// The store's own folder, which may be inside `root`.
    store: PathBuf,
    parts: &'a [PathBuf],
    purpose: Purpose,
    /// Inside a build folder, `parts` are the files that git tracks there.
    is_in_output: bool,
    hashes: &'a Hashes,
}

impl Index {
    /// Lists `parts` of the folder `root`, or all of it if there are none.
    pub fn scan(store: &Store, root: &Path, parts: &[PathBuf], purpose: Purpose) -> Result<Self> {
        let hashes = Hashes::new(store, &format!("{root:?} {parts:?} {purpose:?}"));
        let scan = Scan {
            root,
            store: store.root.join(store::LAYOUT),
            parts,
            purpose,
            is_in_output: false,
            hashes: &hashes,
        };
        let files = scan.folder(Path::new(""), 0)?;
        Ok(Self { root: root.into(), digest: listing::digest_of(&files), files })
    }
}

impl Scan<'_> {
    fn folder(&self, folder: &Path, depth: usize) -> Result<Vec<Entry>> {
        process::check_interrupt()?;
        let disk = self.root.join(folder);
        if disk == self.store {
            return Ok(Vec::new());
        }
        let listing =
            std::fs::read_dir(&disk).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut children: Vec<(PathBuf, DirEntry)> =
            (listing.map_err(files::naming(&disk))?.into_iter())
                .map(|child| (folder.join(child.file_name()), child))
                .collect();
        if depth > 0
            && self.purpose == Purpose::Source
            && !self.is_in_output
            && is_output(&disk, &children)
        {
            let mut parts: Vec<PathBuf> =
                tracked_in(&disk).iter().map(|path| folder.join(path)).collect();
            parts.retain(|path| self.wants(path));
            let tracked =
                Scan { parts: &parts, is_in_output: true, store: self.store.clone(), ..*self };
            return if parts.is_empty() { Ok(Vec::new()) } else { tracked.folder(folder, depth) };
        }
        let was_empty = children.is_empty();
        children.retain(|(path, _)| self.wants(path));
        children.sort_unstable_by(|a, b| paths::bytes(&a.0).cmp(paths::bytes(&b.0)));
        let below = children.into_par_iter().with_min_len(if depth < 3 { 1 } else { 16 }).map(
            |(path, child)| {
                let metadata =
                    child.metadata().map_err(|error| files::naming(&child.path())(error))?;
                self.child(path, metadata, depth)
            },
        );
        let own = (depth > 0).then(|| Entry::new(folder, Content::Folder)).into_iter();
        let found: Vec<Entry> =
            own.chain(below.collect::<Result<Vec<_>>>()?.into_iter().flatten()).collect();
        // A folder that is there only for what was left out, such as `out` of `out/staging`.
        if depth > 0 && found.len() == 1 && !was_empty && self.purpose == Purpose::Source {
            return Ok(Vec::new());
        }
        if found.len() > ENTRY_LIMIT { Err(walk::too_large(self.root)) } else { Ok(found) }
    }

    fn wants(&self, path: &Path) -> bool {
        let name = paths::name(path);
        let is_litter = matches!(name, ".git" | "__pycache__" | "stage.lock")
            || (name.starts_with('.') && name.contains(".stage-"));
        let is_used = |part: &PathBuf| path.starts_with(part) || part.starts_with(path);
        !(is_litter && self.purpose == Purpose::Source)
            && (self.parts.is_empty() || self.parts.iter().any(is_used))
    }

    fn child(&self, path: PathBuf, mut metadata: Metadata, depth: usize) -> Result<Vec<Entry>> {
        if metadata.is_symlink() {
            let disk = self.root.join(&path);
            let target = fs_err::read_link(&disk)?;
            match self.to_follow(&path, &target) {
                Some(followed) => metadata = followed,
                None => return Ok(vec![Entry::new(path, Content::Link { target })]),
            }
        }
        if metadata.is_dir() {
            return if depth < DEPTH_LIMIT {
                self.folder(&path, depth + 1)
            } else {
                Err(walk::too_large(self.root))
            };
        }
        if !metadata.is_file() {
            return Ok(Vec::new());
        }
        if self.purpose == Purpose::Package && metadata.len() > FILE_LIMIT {
            let refusal = Error::new("it exceeds the limit of 16 GiB a file");
            return Err(files::naming(&self.root.join(path))(refusal));
        }
        let sha256 = self.hashes.of(&self.root.join(&path), &metadata)?;
        let content =
            Content::File { sha256, size: metadata.len(), mode: Mode::of(metadata.mode()) };
        Ok(vec![Entry::new(path, content)])
    }

    /// A link that would lead elsewhere in the build's copy, or nowhere, is replaced by its target.
    fn to_follow(&self, link: &Path, target: &Path) -> Option<Metadata> {
        if self.purpose == Purpose::Package {
            return None;
        }
        let real = self.root.join(link).canonicalize().ok()?;
        // In the copy, a folder that was linked in is a plain one, so its `..` is another.
        let inside =
            paths::confine(&paths::parent(link).join(target)).filter(|path| self.wants(path));
        if inside.is_some_and(|path| self.root.join(path).canonicalize().is_ok_and(|to| to == real))
        {
            return None;
        }
        let mut above =
            link.ancestors().skip(1).flat_map(|folder| self.root.join(folder).canonicalize());
        if above.any(|folder| folder.starts_with(&real)) { None } else { real.metadata().ok() }
    }
}

/// A remote cache's entries are `NAME-KEY.tar.zst`.
fn is_cached_component(name: &str) -> bool {
    let key = name.strip_suffix(".tar.zst").and_then(|stem| stem.rsplit('-').next());
    name.starts_with(files::UNFINISHED) || key.is_some_and(|key| key.parse::<Digest>().is_ok())
}

/// A build folder, a cache or a prefix inside a checkout.
fn is_output(disk: &Path, children: &[(PathBuf, DirEntry)]) -> bool {
    if disk.ends_with(store::LAYOUT)
        && !children.is_empty()
        && children.iter().all(|(path, _)| is_cached_component(paths::name(path)))
    {
        return true;
    }
    children.iter().any(|(path, _)| match paths::name(path) {
        "CMakeCache.txt" => {
            disk.join("CMakeFiles").exists() && !disk.join("CMakeLists.txt").exists()
        }
        "share" => disk.join(listing::MANIFEST).exists(),
        name => name == store::CACHE_TAG,
    })
}
