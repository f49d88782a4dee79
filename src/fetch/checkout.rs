//! Putting a source of any kind on disk.

use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::apt;
use super::fetcher::{Checkout, Fetcher};
use super::git;
use super::location::{Location, public_name};
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::listing::OriginKind;
use crate::sys::paths::show;
use crate::sys::progress::Event;
use crate::sys::{Error, Result, files};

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
}
