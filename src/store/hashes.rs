//! The hashes of files outside the store. One is read again only if `stat` says that it has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use super::folders::{self, Area, Store};
use crate::format::digest::Digest;
use crate::sys::Result;
use crate::sys::files::{self, Stamp};
use crate::sys::parallel::lock;

/// The memo's format: this line, then records of a stamp and a hash.
const MEMO_HEADER: &[u8] = b"stage index 1\n";
const RECORD_SIZE: usize = Stamp::SIZE + 32;
/// The memo starts afresh once it holds this many records more than a run asks for.
const SPARE_RECORDS: usize = 20_000;
/// A file may change again within one tick of a coarse clock, and keep its stamp.
const COARSEST_TICK: Duration = Duration::from_secs(2);

type ByStamp = HashMap<[u8; Stamp::SIZE], Digest>;

/// What it learns is saved in the store when it is dropped.
pub struct Hashes {
    memo: PathBuf,
    saved: OnceLock<ByStamp>,
    new: Mutex<ByStamp>,
    asked: AtomicUsize,
}

impl Hashes {
    /// Each `subject`, such as one source folder, has a memo of its own.
    pub fn new(store: &Store, subject: &str) -> Self {
        let memo = store.area(Area::Records).join(format!("index-{}", Digest::of(subject).short()));
        let (saved, new, asked) = Default::default();
        Self { memo, saved, new, asked }
    }

    fn saved(&self) -> &ByStamp {
        self.saved.get_or_init(|| {
            folders::touch(&self.memo);
            let memo = files::read(&self.memo, 1024 * files::MEGABYTE).unwrap_or_default();
            let records = memo.strip_prefix(MEMO_HEADER).unwrap_or_default();
            let mut saved = ByStamp::default();
            saved.reserve(records.len() / RECORD_SIZE);
            saved.extend(records.chunks_exact(RECORD_SIZE).filter_map(|record| {
                let (stamp, hash) = record.split_first_chunk()?;
                Some((*stamp, Digest::from_bytes(hash)?))
            }));
            saved
        })
    }

    /// `found` is what `stat` has just said of the regular file `path`.
    pub fn of(&self, path: &Path, found: &Metadata) -> Result<Digest> {
        self.asked.fetch_add(1, Ordering::Relaxed);
        let stamp = Stamp::of(found).to_bytes();
        let known = self.saved().get(&stamp).copied();
        if let Some(hash) = known.or_else(|| lock(&self.new).get(&stamp).copied()) {
            return Ok(hash);
        }
        let changed = UNIX_EPOCH + Duration::from_secs(found.ctime().max(0) as u64 + 1);
        // A file of `/sys` or `/proc` has no blocks, and changes without a new stamp.
        let is_made_up = found.blocks() == 0
            && path
                .canonicalize()
                .is_ok_and(|real| real.starts_with("/sys") || real.starts_with("/proc"));
        let is_stamp_reliable = changed + COARSEST_TICK < SystemTime::now() && !is_made_up;
        let hash = Digest::of_file(path)?;
        lock(&self.new).extend(is_stamp_reliable.then_some((stamp, hash)));
        Ok(hash)
    }
}

impl Drop for Hashes {
    fn drop(&mut self) {
        let new = lock(&self.new);
        if new.is_empty() {
            return;
        }
        let room = self.asked.load(Ordering::Relaxed) * 2 + SPARE_RECORDS;
        let saved = self.saved().iter().filter(|_| self.saved().len() < room);
        let mut memo = MEMO_HEADER.to_vec();
        for (stamp, hash) in new.iter().chain(saved) {
            memo.extend(stamp.iter().chain(hash.as_ref()));
        }
        // Only time is lost if the store cannot be written.
        _ = files::replace(&self.memo, &memo, 0o644);
    }
}
