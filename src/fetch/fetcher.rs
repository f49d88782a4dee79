//! What every kind of fetch shares: the store, the lock file, and leave to use the network.

use std::path::{Path, PathBuf};

use super::error::FetchError;
use super::index::{Index, Purpose};
use super::location::is_local;
use super::lock::LockFile;
use crate::format::digest::Digest;
use crate::format::listing::OriginKind;
use crate::store::{self, Area, Store};
use crate::sys::paths::show;
use crate::sys::progress::{self, Phase, Progress};
use crate::sys::{Error, Result, files, http};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Online,
    /// Local repositories and files may still be read.
    Offline,
    /// Not even those: only what the store has.
    Frozen,
}

pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub lock: &'a LockFile,
    pub network: Network,
    pub progress: Progress<'a>,
}

/// A source on disk. Nothing ever writes into it.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub root: PathBuf,
    pub kind: OriginKind,
    /// Where it is from, with no credentials and no path of this machine.
    pub address: Option<String>,
    pub commit: Option<String>,
    /// The hash of the archive that it was unpacked from.
    pub archive: Option<Digest>,
}

impl Fetcher<'_> {
    /// Has `fill` make the checkout `id`, unless the store has it as it was made.
    pub fn keep_checkout(
        &self,
        id: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let place = self.store.area(Area::Checkouts).join(id);
        let (tree, seal) = (place.join("tree"), place.join("sha256"));
        let digest = || {
            Index::scan(self.store, &tree, &[], Purpose::Package)
                .map(|index| index.digest.to_string())
        };
        let is_whole =
            || matches!((files::read_text(&seal, 100), digest()), (Ok(was), Ok(is)) if was == is);
        if !is_whole() {
            let _lock = self.store.lock(id, || ())?;
            if !is_whole() {
                let scratch = self.store.scratch()?;
                fill(&scratch.join("tree"))?;
                self.store.discard(&place)?;
                fs_err::create_dir_all(&place)?;
                fs_err::rename(scratch.join("tree"), &tree)?;
                files::replace(&seal, digest()?.as_bytes(), 0o644)?;
            }
        }
        store::touch(&place);
        Ok(tree)
    }

    /// Fails if the network may not be used for `url`.
    pub fn permit(&self, url: &str) -> Result<()> {
        match self.network {
            Network::Online => Ok(()),
            Network::Offline if is_local(url) => Ok(()),
            _ => Err(Error::of(FetchError::Offline(show(http::redact(url))))),
        }
    }

    pub(super) fn announce<T>(
        &self,
        subject: &str,
        doing: Phase<'_>,
        work: impl FnOnce() -> T,
    ) -> T {
        progress::during(self.progress, subject, doing, work)
    }
}
