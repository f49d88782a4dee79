//! Folders, git repositories and archives, turned into files with a known hash.

pub mod apt;
pub mod channel;
mod download;
pub mod git;
mod index;
mod location;
mod lock;
pub mod resolve;
mod tool;

use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::listing::OriginKind;
use crate::store::{self, Area, Store};
use crate::sys::paths::{self, show};
use crate::sys::progress::{self, Event, Phase, Progress};
use crate::sys::{Error, Result, files, http};
pub use index::{Index, Purpose};
pub use location::{Location, Place, check_url, pinned};
pub use lock::{LockFile, Pin, Solution};

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{0} is not in the store, and --offline forbids fetching it")]
    Offline(String),
    #[error(
        "{name} does not have the expected SHA-256\n  expected: {expected}\n  received: {found}"
    )]
    Checksum { name: String, expected: Digest, found: Digest },
    #[error("cannot fetch {name}: {}", cause.message())]
    Failed {
        name: String,
        #[source]
        cause: Error,
    },
}

/// "cannot fetch NAME: CAUSE", with the cause's help.
fn failed(name: &str, cause: Error) -> Error {
    let help = cause.advice().map(str::to_owned);
    help.into_iter().fold(Error::of(FetchError::Failed { name: name.into(), cause }), Error::help)
}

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

/// An address as a manifest may hold it.
pub fn public_name(url: &str) -> String {
    if is_local(url) { paths::name(url.as_ref()).into() } else { http::redact(url) }
}

fn is_local(url: &str) -> bool {
    url.starts_with('/') || url.starts_with("file://")
}

/// Unpacks a tar archive, or the one that holds a Debian package's files.
fn unpack_source(path: &Path, folder: &Path) -> Result<()> {
    let (file, _) = files::open(path)?;
    let mut magic = [0; 8];
    file.read_at(&mut magic, 0)?;
    if magic != *b"!<arch>\n" {
        return archive::unpack(file, folder, &|path| Some(path.into()));
    }
    let mut package = ar::Archive::new(BufReader::new(file));
    while let Some(member) = package.next_entry().transpose()? {
        if member.header().identifier().starts_with(b"data.tar") {
            return archive::unpack(member, folder, &|path| Some(path.into()));
        }
    }
    Err(Error::new("not a Debian package: it has no data.tar"))
}

impl Fetcher<'_> {
    /// `parts` are the paths that will be read, or none for all. Only their submodules are fetched.
    pub fn checkout(&self, location: &Location, parts: &[PathBuf]) -> Result<Checkout> {
        Ok(match location {
            Location::Folder(folder) => {
                std::fs::read_dir(folder).map_err(files::naming(folder))?;
                let root = fs_err::canonicalize(folder)?;
                let commit = git::folder::commit_of(&root).unwrap_or_else(|error| {
                    let text = format!(
                        "the commit of {} is not recorded: {}",
                        show(&root),
                        error.message()
                    );
                    (self.progress)(Event::Warning(&text));
                    None
                });
                Checkout { root, kind: OriginKind::Folder, address: None, commit, archive: None }
            }
            Location::Git { url, written, rev } => git::checkout(self, url, written, rev, parts)?,
            Location::Archive { url, sha256 } => {
                self.unpacked(public_name(url), *sha256, || self.download(url, *sha256))?
            }
            Location::Deb { name, sha256 } => {
                self.unpacked(name.clone(), *sha256, || apt::download(self, name, *sha256))?
            }
        })
    }

    /// An archive's files, without a single folder that wraps them all.
    fn unpacked(
        &self,
        name: String,
        sha256: Digest,
        download: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Checkout> {
        let folder = self.keep_checkout(&sha256.to_string(), |folder| {
            unpack_source(&download()?, folder).map_err(|error| error.context(show(&name)))
        })?;
        let root = match &files::list(&folder)?[..] {
            [only] if only.is_dir() && !only.is_symlink() => only.clone(),
            _ => folder,
        };
        let (address, archive) = (Some(name), Some(sha256));
        Ok(Checkout { root, kind: OriginKind::Archive, address, commit: None, archive })
    }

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

    pub fn permit(&self, url: &str) -> Result<()> {
        match self.network {
            Network::Online => Ok(()),
            Network::Offline if is_local(url) => Ok(()),
            _ => Err(Error::of(FetchError::Offline(show(http::redact(url))))),
        }
    }

    fn announce<T>(&self, subject: &str, doing: Phase<'_>, work: impl FnOnce() -> T) -> T {
        progress::during(self.progress, subject, doing, work)
    }
}
