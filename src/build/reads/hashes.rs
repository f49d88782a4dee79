//! The hashes of the host's files. One is read again only if `stat` says that it has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use crate::format::digest::Digest;
use crate::store::{self, Area, Store};
use crate::sys::Result;
use crate::sys::files::{self, Stamp};
use crate::sys::parallel::lock;

/// The memo's format: this line, then records of a stamp and a hash.
const MEMO_HEADER: &[u8] = b"stage host files 1\n";
const RECORD_SIZE: usize = Stamp::SIZE + 32;
/// The memo starts afresh beyond this many records.
const RECORD_LIMIT: usize = 20_000;
/// A file may change again within one tick of a coarse clock, and keep its stamp.
const SETTLING: Duration = Duration::from_secs(2);

type ByStamp = HashMap<[u8; Stamp::SIZE], Digest>;

/// What it learns is saved in the store when it is dropped.
pub struct Hashes {
    memo: PathBuf,
    saved: OnceLock<ByStamp>,
    new: Mutex<ByStamp>,
}

impl Hashes {
    pub fn new(store: &Store) -> Self {
        // `prune` knows the store's own files by the hash in their names.
        let name = format!("host-{}", Digest::of(MEMO_HEADER).short());
        let (saved, new) = Default::default();
        Self { memo: store.area(Area::Records).join(name), saved, new }
    }

    fn saved(&self) -> &ByStamp {
        self.saved.get_or_init(|| {
            store::touch(&self.memo);
            let memo = files::read(&self.memo, 64 * files::MEGABYTE).unwrap_or_default();
            let records = memo.strip_prefix(MEMO_HEADER).unwrap_or_default();
            let parse = |record: &[u8]| {
                let (stamp, hash) = record.split_first_chunk()?;
                Some((*stamp, Digest::from_bytes(hash)?))
            };
            records.chunks_exact(RECORD_SIZE).filter_map(parse).collect()
        })
    }

    /// `found` is what `stat` has just said of the regular file `path`.
    pub fn of(&self, path: &Path, found: &Metadata) -> Result<Digest> {
        let stamp = Stamp::of(found).to_bytes();
        let known = self.saved().get(&stamp).copied();
        if let Some(hash) = known.or_else(|| lock(&self.new).get(&stamp).copied()) {
            return Ok(hash);
        }
        let changed = UNIX_EPOCH + Duration::from_secs(found.ctime().max(0) as u64 + 1);
        // A file of `/sys` has no blocks, and changes without a new stamp.
        let is_stamp_reliable = changed + SETTLING < SystemTime::now() && found.blocks() > 0;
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
        let saved = self.saved().iter().filter(|_| self.saved().len() < RECORD_LIMIT);
        let mut memo = MEMO_HEADER.to_vec();
        new.iter()
            .chain(saved)
            .for_each(|(stamp, hash)| memo.extend([stamp, hash.as_ref()].concat()));
        // Only time is lost if the store cannot be written.
        _ = files::replace(&self.memo, &memo, 0o644);
    }
}
