//! A build's own copy of a source, or of its needs. No file is shared with the original.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::build::source::Ages;
use crate::format::digest::Hashing;
use crate::format::json::{self, Format};
use crate::format::listing::{Content, Entry};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, process, walk};

#[derive(Serialize, Deserialize)]
struct Record<E> {
    version: Format<3>,
    files: Vec<E>,
}

/// A time of change, as the file system gives it.
pub(super) type Moment = (i64, i64);

pub(super) fn changed_at(path: &Path) -> Option<Moment> {
    path.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

pub(super) struct Mirror<'a> {
    pub folder: PathBuf,
    /// The file that lists what was copied.
    pub record: PathBuf,
    /// Each folder before its contents, with the root to copy from.
    pub entries: Vec<(&'a Path, &'a Entry)>,
    /// Whether someone may edit the originals meanwhile.
    pub is_of_checkout: bool,
    /// For a script, the order in which to date the files.
    pub ages: Option<&'a Ages>,
}

fn by_path<'a>(entries: impl Iterator<Item = &'a Entry>) -> HashMap<&'a Path, &'a Content> {
    entries.map(|entry| (entry.path.as_path(), &entry.content)).collect()
}

impl Mirror<'_> {
    /// Copies what differs from the last copy, and undoes what was done to it from `lent_at` on.
    ///
    /// A file that changes gets the present time, whatever the original's, so Ninja always sees it.
    pub fn update(&self, lent_at: Option<Moment>) -> Result<()> {
        let earlier = json::load_record::<Record<Entry>>(&self.record).ok();
        let was = by_path(earlier.iter().flat_map(|record| &record.files));
        let wanted = by_path(self.entries.iter().map(|(_, entry)| *entry));
        let is_touched = |disk: &Path| lent_at.is_some() && changed_at(disk) >= lent_at;

        files::make_folder(&self.folder)?;
        for (path, kind) in walk::walk_all(&self.folder)? {
            let disk = self.folder.join(&path);
            let is_wrong = match (was.get(&*path), wanted.get(&*path)) {
                (_, Some(Content::Folder)) => kind != walk::FileType::Folder,
                (None, None) => kind != walk::FileType::Folder && is_touched(&disk),
                (old, new) if old != new => true,
                (_, new) => is_touched(&disk) && Content::read(&disk).ok().as_ref() != new.copied(),
            };
            if is_wrong {
                files::remove(&disk)?;
            }
        }
        for (_, entry) in self.entries.iter().filter(|(_, one)| one.content == Content::Folder) {
            files::make_folder(&self.folder.join(&entry.path))?;
        }
        let (now, has_new_binary) = (SystemTime::now(), AtomicBool::new(false));
        self.entries.par_iter().with_max_len(1).try_for_each(|(root, entry)| {
            process::check_interrupt()?;
            let (from, to) = (root.join(&entry.path), self.folder.join(&entry.path));
            if to.symlink_metadata().is_ok() {
                return Ok(());
            }
            match &entry.content {
                Content::File { mode, .. } if !self.is_of_checkout => {
                    files::copy(&from, &to, mode.bits())?
                }
                content => copy_checked(&from, &to, content)?,
            }
            let is_as_built = lent_at.is_none() && was.get(&*entry.path) == Some(&&entry.content);
            let is_old = earlier.is_none() || is_as_built;
            if !matches!(entry.content, Content::File { .. }) {
                return Ok(());
            }
            // So that no build depends on the order of copying.
            match self.ages {
                None if is_old => files::set_fixed_time(&to)?,
                None => {}
                Some(ages) if is_old => {
                    let after = files::FIXED_TIME + Duration::from_secs(ages.rank(entry, &to)?);
                    set_time(&to, SystemTime::UNIX_EPOCH + after)?
                }
                Some(ages) => {
                    let rank = ages.rank(entry, &to)?;
                    has_new_binary.fetch_or(rank == Ages::COMPILED, Ordering::Relaxed);
                    set_time(&to, now + Duration::from_nanos(rank))?
                }
            }
            Ok::<_, Error>(())
        })?;
        // It may be an input, or the output of a build by hand. Either way Make must run again.
        if let Some(ages) = self.ages.filter(|_| has_new_binary.into_inner()) {
            let all = self.entries.iter().map(|(_, entry)| *entry);
            for entry in all.filter(|entry| matches!(entry.content, Content::File { .. })) {
                let copy = self.folder.join(&entry.path);
                set_time(&copy, now + Duration::from_nanos(ages.rank(entry, &copy)?))?;
            }
        }
        if earlier.is_some() && was == wanted {
            return Ok(());
        }
        let files = self.entries.iter().map(|(_, entry)| *entry).collect();
        json::save(&self.record, &Record { version: Format, files })
    }
}

fn set_time(file: &Path, time: SystemTime) -> Result<()> {
    files::open(file)?.0.set_modified(time).map_err(files::naming(file))
}

/// Makes `to`, and fails unless `from` still has the `content` that was hashed.
pub fn copy_checked(from: &Path, to: &Path, content: &Content) -> Result<()> {
    let (sha256, mode) = match content {
        Content::File { sha256, mode, .. } => (sha256, mode),
        Content::Link { target } => return Ok(fs_err::os::unix::fs::symlink(target, to)?),
        Content::Folder => return Ok(fs_err::create_dir_all(to)?),
    };
    let (original, metadata) = files::open(from)?;
    let mut copy = Hashing::new(File::create(to).map_err(files::naming(to))?);
    let mut original =
        io::BufReader::with_capacity(metadata.len().clamp(512, 256 << 10) as usize, original);
    io::copy(&mut original, &mut copy).map_err(files::naming(to))?;
    // Building other bytes than those hashed would store the result under the wrong key.
    if copy.finish().digest != *sha256 {
        let cause = format!("{} changed while it was being read; build again", show(from));
        return Err(Error::new(cause));
    }
    files::set_mode(to, mode.bits())
}

/// The files that were added, removed or changed since `record` was written.
pub fn differences(record: &Path, files: &[Entry]) -> Vec<String> {
    let Ok(earlier) = json::load_record::<Record<Entry>>(record) else { return Vec::new() };
    let (was, is) = (by_path(earlier.files.iter()), by_path(files.iter()));
    let all = earlier.files.iter().chain(files).filter(|entry| entry.content != Content::Folder);
    let changed = all.filter(|entry| was.get(&*entry.path) != is.get(&*entry.path));
    let names = BTreeSet::from_iter(changed.map(|entry| paths::bytes(&entry.path)));
    names.into_iter().map(|name| show(paths::from_bytes(name))).collect()
}
