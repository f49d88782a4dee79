//! Keeping a folder equal to a list of entries, and touching only what differs.
//!
//! A file that changes gets the present time, whatever the original's, so Ninja always sees it.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::format::digest::Hashing;
use crate::format::json::{self, Format};
use crate::format::listing::{Content, Entry};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, process, walk};

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: Format<1>,
    files: Vec<(Entry, Mark)>,
}

/// Inode, size and time of writing. Not the change time, which every new hard link moves.
type Mark = (u64, u64, i64, i64);

fn mark(path: &Path) -> Result<Mark> {
    Ok(fs_err::symlink_metadata(path)
        .map(|found| (found.ino(), found.len(), found.mtime(), found.mtime_nsec()))?)
}

pub struct Mirror<'a> {
    pub folder: &'a Path,
    pub record: &'a Path,
    /// Each folder before its contents, with the root to copy from.
    pub entries: Vec<(&'a Path, &'a Entry)>,
    /// Hard links will do where no build has seen another version of the file.
    pub may_link: bool,
}

impl Mirror<'_> {
    /// Removes everything that is not in the list, what a build has added included.
    pub fn sweep(&self) -> Result<()> {
        let wanted: HashMap<&Path, bool> = self
            .entries
            .iter()
            .map(|(_, entry)| (entry.path.as_path(), entry.content == Content::Folder))
            .collect();
        for (path, kind) in files::optional(walk::walk_all(self.folder))?.unwrap_or_default() {
            if wanted.get(path.as_path()) != Some(&(kind == walk::FileType::Folder)) {
                files::remove(&self.folder.join(path))?;
            }
        }
        Ok(())
    }

    /// Returns whether it undid an edit that was made in the folder itself.
    pub fn update(&self) -> Result<bool> {
        let earlier: Record = json::load(self.record).unwrap_or_default();
        let known: HashMap<&Path, (&Content, Mark)> = earlier
            .files
            .iter()
            .map(|(entry, mark)| (entry.path.as_path(), (&entry.content, *mark)))
            .collect();
        fs_err::create_dir_all(self.folder)?;
        let (folders, others): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(_, entry)| entry.content == Content::Folder);
        folders.iter().try_for_each(|(_, entry): &&(&Path, &Entry)| {
            fs_err::create_dir_all(self.folder.join(&entry.path))
        })?;

        let one = |(root, entry): &&(&Path, &Entry)| {
            process::check_interrupt()?;
            let (disk, was) = (self.folder.join(&entry.path), known.get(entry.path.as_path()));
            let is = mark(&disk).ok();
            if let Some(is) = is.filter(|is| was == Some(&(&entry.content, *is))) {
                return Ok((((*entry).clone(), is), false));
            }
            files::remove(&disk)?;
            self.write(&root.join(&entry.path), &disk, &entry.content)?;
            Ok((((*entry).clone(), mark(&disk)?), was.is_some_and(|(_, was)| Some(*was) != is)))
        };
        let (files, undone): (Vec<_>, Vec<bool>) =
            others.par_iter().map(one).collect::<Result<_>>()?;
        if files != earlier.files {
            json::save(self.record, &Record { version: Format, files })?;
        }
        Ok(undone.contains(&true))
    }

    fn write(&self, from: &Path, to: &Path, content: &Content) -> Result<()> {
        let (sha256, mode) = match content {
            Content::File { sha256, mode, .. } => (sha256, mode),
            Content::Link { target } => return Ok(fs_err::os::unix::fs::symlink(target, to)?),
            Content::Folder => return Ok(()),
        };
        if self.may_link && std::fs::hard_link(from, to).is_ok() {
            return Ok(());
        }
        let (original, metadata) = files::open(from)?;
        let mut copy = Hashing::new(File::create(to).map_err(files::naming(to))?);
        let mut original =
            io::BufReader::with_capacity(metadata.len().clamp(512, 256 << 10) as usize, original);
        io::copy(&mut original, &mut copy).map_err(files::naming(to))?;
        // The key was worked out from other bytes, and must not come to stand for these.
        if copy.finish().1 != *sha256 {
            return Err(Error::new(format!(
                "{} changed while it was being read; build again",
                show(from)
            )));
        }
        files::set_mode(to, mode.bits())
    }
}

/// The files that were added, removed or changed since `record` was written.
pub fn differences(record: &Path, files: &[Entry]) -> Vec<String> {
    let Ok(earlier) = json::load::<Record>(record) else { return Vec::new() };
    let was: HashMap<&Path, &Content> =
        earlier.files.iter().map(|(entry, _)| (entry.path.as_path(), &entry.content)).collect();
    let now: HashSet<&Path> = files.iter().map(|entry| entry.path.as_path()).collect();
    let changed = files.iter().filter(|entry| {
        entry.content != Content::Folder && was.get(entry.path.as_path()) != Some(&&entry.content)
    });
    let mut all: Vec<&Path> = changed
        .map(|entry| entry.path.as_path())
        .chain(was.keys().copied().filter(|path| !now.contains(path)))
        .collect();
    all.sort_by_key(|path| paths::bytes(path));
    all.into_iter().map(show).collect()
}
