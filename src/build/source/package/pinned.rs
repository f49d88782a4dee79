//! A package whose hash is known, which is all that a component's key needs of it.

use std::path::Path;

use crate::build::recipe::{Package, PackageFile};
use crate::fetch::resolve::debian::DebArchive;
use crate::fetch::{FetchError, Fetcher, Index, Purpose, channel, public_name};
use crate::format::digest::Digest;
use crate::format::pattern::Pattern;
use crate::sys::files::{self, Stamp};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

/// Raised when a release unpacks a conda or Debian package differently.
const METHOD: u32 = 4;

/// A package whose hash is known. Nothing has been downloaded yet.
pub struct Pinned<'a> {
    /// With no secret and no path of this machine.
    pub name: String,
    pub sha256: Digest,
    pub include: &'a [Pattern],
    /// Whether only the files that the other packages need are taken from it.
    pub is_dependency: bool,
    /// A `.deb` that installs into `/opt/rocm-X` stays there.
    pub(super) keeps_opt: bool,
    pub(super) from: Whereabouts<'a>,
}

pub(super) enum Whereabouts<'a> {
    Deb(DebArchive),
    Url(String),
    /// With what `stat` said of it before it was hashed.
    File(&'a Path, Stamp),
    Folder(Index),
}

impl Pinned<'_> {
    /// For a component's key: what shapes its files, beside the packages and their `include`.
    pub fn unpacking_method(all: &[Self]) -> Option<String> {
        let is_package = |one: &Self| {
            [".deb", ".conda", ".tar.bz2"].iter().any(|ending| one.name.ends_with(ending))
        };
        if all.iter().any(|one| one.keeps_opt) {
            return Some(format!("method {METHOD}, keeping opt"));
        }
        all.iter().any(is_package).then(|| format!("method {METHOD}"))
    }
}

impl Fetcher<'_> {
    /// A package that is given by its file. `pin_all` takes names too.
    pub fn pin<'a>(&self, package: &'a Package) -> Result<Pinned<'a>> {
        let (name, sha256, from) = match &package.file {
            PackageFile::Conda { name, sha256 } => {
                (channel::public_name(name), *sha256, Whereabouts::Url(channel::address(name)))
            }
            PackageFile::Deb { name, sha256 } => {
                (name.clone(), *sha256, Whereabouts::Deb(DebArchive::Mirror(None)))
            }
            PackageFile::Url { url, sha256 } => {
                (public_name(url), *sha256, Whereabouts::Url(url.clone()))
            }
            PackageFile::Apt(wanted) | PackageFile::CondaSpec(wanted) => {
                return Err(Error::new(format!("{} must be given by its file here", wanted.spec)));
            }
            PackageFile::Local { path, sha256: expected } => {
                let (found, from) = match path.is_dir() {
                    true => {
                        let root = fs_err::canonicalize(path)?;
                        let index = Index::scan(self.store, &root, &[], Purpose::Package)?;
                        (index.digest, Whereabouts::Folder(index))
                    }
                    false => {
                        let stamp = Stamp::of(&files::open(path)?.1);
                        (Digest::of_file(path)?, Whereabouts::File(path, stamp))
                    }
                };
                if let Some(expected) = expected.filter(|expected| *expected != found) {
                    let name = show(path);
                    return Err(Error::of(FetchError::Checksum { name, expected, found }));
                }
                (paths::name(path).into(), found, from)
            }
        };
        Ok(Pinned {
            name,
            sha256,
            include: &package.include,
            is_dependency: false,
            keeps_opt: false,
            from,
        })
    }
}
