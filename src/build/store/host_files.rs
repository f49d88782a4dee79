//! The files of the host that a build read. One is hashed again only if `stat` says it has changed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry, Mode};
use crate::sys::files::{self, Stamp};
use crate::sys::store::{self, Area, Store};
use crate::sys::{Result, parallel};

/// The memo's format: this line, then records of a stamp and a hash.
const MEMO_HEADER: &[u8] = b"stage host files 1\n";
const RECORD_SIZE: usize = Stamp::SIZE + 32;
/// The oldest records are dropped beyond this many.
const RECORD_LIMIT: usize = 20_000;
/// A file may change again within one tick of a coarse clock, and keep its stamp.
const SETTLING: Duration = Duration::from_secs(2);

/// What is at each path. A file that changed after `unless_after` gets a hash that matches nothing,
/// since the build may have read either version.
pub fn read(
    store: &Store,
    paths: &[&Path],
    unless_after: Option<SystemTime>,
) -> Vec<Option<Content>> {
    if paths.is_empty() {
        return Vec::new();
    }
    // `prune` knows the store's own files by the hash in their names.
    let memo_file =
        store.area(Area::Records).join(format!("host-{}", Digest::of(MEMO_HEADER).short()));
    let memo = files::read(&memo_file, 64 * files::MEGABYTE).unwrap_or_default();
    let records = memo.strip_prefix(MEMO_HEADER).unwrap_or_default().chunks_exact(RECORD_SIZE);
    let known: HashMap<&[u8], &[u8]> =
        records.clone().map(|record| record.split_at(Stamp::SIZE)).collect();
    let now = SystemTime::now();
    let one = |path: &&Path| {
        let found = path.symlink_metadata().ok()?;
        if !found.is_file() {
            return Some((Content::read(path).ok()?, None));
        }
        let changed =
            UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        let stamp = Stamp::of(&found).to_bytes();
        let (sha256, record) = match known
            .get(&stamp[..])
            .and_then(|bytes| Digest::from_bytes(bytes))
        {
            _ if unless_after.is_some_and(|start| start < changed && changed <= now) => {
                (Digest::of("unknown"), None)
            }
            Some(sha256) => (sha256, None),
            None => {
                let sha256 = Digest::of_file(path).ok()?;
                (sha256, (changed + SETTLING < now).then(|| [&stamp[..], sha256.as_ref()].concat()))
            }
        };
        Some((Content::File { sha256, size: found.len(), mode: Mode::of(found.mode()) }, record))
    };
    let found = parallel::compute(paths, one);
    let new: Vec<&[u8]> =
        found.iter().flatten().filter_map(|(_, record)| record.as_deref()).collect();
    if new.is_empty() {
        store::touch(&memo_file);
    } else {
        let all: Vec<&[u8]> =
            [MEMO_HEADER].into_iter().chain(new).chain(records).take(RECORD_LIMIT).collect();
        // Only time is lost if the store cannot be written.
        _ = files::replace(&memo_file, &all.concat(), 0o644);
    }
    found.into_iter().map(|one| one.map(|(content, _)| content)).collect()
}

/// The hash of one file, which is no link.
pub fn digest(store: &Store, file: &Path) -> Result<Digest> {
    match read(store, &[file], None).pop().flatten() {
        Some(Content::File { sha256, .. }) => Ok(sha256),
        // This names the cause.
        _ => Digest::of_file(file),
    }
}

/// Those of `entries` that this host does not have as they were, with what it has instead.
pub fn changed<'a>(store: &Store, entries: &'a [Entry]) -> Vec<(&'a Path, Option<Content>)> {
    let paths: Vec<&Path> = entries.iter().map(|entry| entry.path.as_path()).collect();
    let all = entries.iter().zip(read(store, &paths, None));
    all.filter(|(entry, now)| now.as_ref() != Some(&entry.content))
        .map(|(entry, now)| (entry.path.as_path(), now))
        .collect()
}
