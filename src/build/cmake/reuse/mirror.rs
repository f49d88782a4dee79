//! Keeping a folder equal to a list of entries, and touching only what differs.
//!
//! A file that changes gets the present time, whatever the original's, so Ninja always sees it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::job::Change;
use crate::format::digest::Hashing;
use crate::format::json::{self, Format};
use crate::format::listing::{Content, Entry};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, parallel, process, walk};

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: Format<2>,
    files: Vec<(Entry, Mark)>,
}

/// Inode, size, mode and time of writing. Not the change time, which every new hard link moves.
type Mark = (u64, u64, u32, i64);

fn mark(path: &Path) -> Result<Mark> {
    let found = fs_err::symlink_metadata(path)?;
    let time = found.mtime().wrapping_mul(1_000_000_000).wrapping_add(found.mtime_nsec());
    Ok((found.ino(), found.len(), found.mode(), time))
}

/// How a path has changed for those who use it. `None` stands for a path that does not exist.
pub fn compare(old: Option<&Content>, new: Option<&Content>) -> Option<Change> {
    match (old, new) {
        _ if old == new => None,
        (Some(Content::File { mode, .. }), Some(Content::File { mode: now, .. }))
            if mode == now =>
        {
            Some(Change::Bytes)
        }
        (_, Some(Content::Link { .. })) => Some(Change::NewLink),
        _ => Some(Change::Presence),
    }
}

pub struct Mirror<'a> {
    pub(super) folder: PathBuf,
    record: PathBuf,
    /// Each folder before its contents, with the root to copy from.
    entries: Vec<(&'a Path, &'a Entry)>,
    wanted: HashMap<&'a OsStr, &'a Content>,
    earlier: Option<Record>,
}

impl<'a> Mirror<'a> {
    pub fn open(folder: PathBuf, record: PathBuf, entries: Vec<(&'a Path, &'a Entry)>) -> Self {
        let wanted =
            entries.iter().map(|(_, entry)| (entry.path.as_os_str(), &entry.content)).collect();
        Self { earlier: json::load_record(&record).ok(), folder, record, entries, wanted }
    }

    pub(super) fn content(&self, disk: &Path) -> Option<&Content> {
        self.wanted.get(disk.strip_prefix(&self.folder).ok()?.as_os_str()).copied()
    }

    /// How the list differs from the last one. `None` if that is not known.
    pub(super) fn changes(&self) -> Option<Vec<(PathBuf, Change)>> {
        let changes = changes(self.earlier.as_ref()?, self.entries.iter().map(|(_, entry)| *entry));
        Some(
            changes
                .into_iter()
                .map(|(entry, change)| (self.folder.join(&entry.path), change))
                .collect(),
        )
    }

    /// Makes the folder match the list, apart from the paths that `is_kept` takes.
    ///
    /// Hard links keep the store's old time, so `may_link` is for a folder that Ninja has not seen.
    pub(super) fn update(
        &mut self,
        may_link: bool,
        is_kept: &(dyn Fn(&Path) -> bool + Sync),
    ) -> Result<()> {
        fs_err::create_dir_all(&self.folder)?;
        for (path, kind) in walk::walk(&self.folder)? {
            let is_folder =
                self.wanted.get(path.as_os_str()).map(|content| **content == Content::Folder);
            if is_folder != kind.ok().map(|kind| kind == walk::FileType::Folder).or(Some(false))
                && !is_kept(&self.folder.join(&path))
            {
                files::remove(&self.folder.join(path))?;
            }
        }
        let earlier = self.earlier.take();
        let known: HashMap<&OsStr, (&Content, Mark)> =
            (earlier.iter().flat_map(|record| &record.files))
                .map(|(entry, mark)| (entry.path.as_os_str(), (&entry.content, *mark)))
                .collect();
        for (_, entry) in self.entries.iter().filter(|(_, entry)| entry.content == Content::Folder)
        {
            fs_err::create_dir_all(self.folder.join(&entry.path))?;
        }
        let one = |(root, entry): &(&Path, &Entry)| -> Result<_> {
            process::check_interrupt()?;
            let disk = self.folder.join(&entry.path);
            let was =
                known.get(entry.path.as_os_str()).filter(|(content, _)| **content == entry.content);
            let mark = match was {
                _ if entry.content == Content::Folder => Mark::default(),
                Some((_, was)) if mark(&disk).is_ok_and(|is| is == *was) || is_kept(&disk) => *was,
                _ => {
                    files::remove(&disk)?;
                    write(&root.join(&entry.path), &disk, &entry.content, may_link)?;
                    mark(&disk)?
                }
            };
            Ok(((*entry).clone(), mark))
        };
        let record = Record { version: Format, files: parallel::try_compute(&self.entries, one)? };
        if earlier.as_ref().is_none_or(|earlier| earlier.files != record.files) {
            json::save(&self.record, &record)?;
        }
        self.earlier = Some(record);
        Ok(())
    }
}

fn write(from: &Path, to: &Path, content: &Content, may_link: bool) -> Result<()> {
    let (sha256, mode) = match content {
        Content::File { sha256, mode, .. } => (sha256, mode),
        Content::Link { target } => return Ok(fs_err::os::unix::fs::symlink(target, to)?),
        Content::Folder => return Ok(()),
    };
    if may_link && std::fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    let (original, metadata) = files::open(from)?;
    let mut copy = Hashing::new(File::create(to).map_err(files::naming(to))?);
    let mut original =
        io::BufReader::with_capacity(metadata.len().clamp(512, 256 << 10) as usize, original);
    io::copy(&mut original, &mut copy).map_err(files::naming(to))?;
    // Building other bytes than those hashed would store the result under the wrong key.
    if copy.finish().1 != *sha256 {
        return Err(Error::new(format!(
            "{} changed while it was being read; build again",
            show(from)
        )));
    }
    files::set_mode(to, mode.bits())
}

fn changes<'a>(
    earlier: &'a Record,
    now: impl Iterator<Item = &'a Entry>,
) -> Vec<(&'a Entry, Change)> {
    let mut was: HashMap<&OsStr, &Entry> =
        earlier.files.iter().map(|(entry, _)| (entry.path.as_os_str(), entry)).collect();
    let mut all = Vec::new();
    for entry in now {
        let old = was.remove(entry.path.as_os_str()).map(|old| &old.content);
        all.extend(compare(old, Some(&entry.content)).map(|change| (entry, change)));
    }
    all.extend(was.into_values().map(|entry| (entry, Change::Presence)));
    all.sort_by_key(|(entry, _)| paths::bytes(&entry.path));
    all
}

/// The files that were added, removed or changed since `record` was written.
pub fn differences(record: &Path, files: &[Entry]) -> Vec<String> {
    let Ok(earlier) = json::load_record::<Record>(record) else { return Vec::new() };
    let changed = changes(&earlier, files.iter()).into_iter().map(|(entry, _)| entry);
    changed
        .filter(|entry| entry.content != Content::Folder)
        .map(|entry| show(&entry.path))
        .collect()
}
