//! Where sources and prebuilt packages come from.

use std::path::{Path, PathBuf};

use super::file::{self, Place, Word};
use crate::digest::Digest;
use crate::pattern::Pattern;
use crate::typed::{Error, TypedFile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// `written` names it in the lock file, where a local repository's full path has no place.
    Git {
        url: String,
        written: String,
        rev: String,
    },
    Archive {
        url: String,
        sha256: Digest,
    },
}

#[derive(Clone, Debug)]
pub struct Package {
    pub file: PackageFile,
    /// Empty means everything. Licences are kept in any case.
    pub include: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub enum PackageFile {
    /// `channel/platform/file`.
    Conda {
        name: String,
        sha256: Digest,
    },
    /// A path in the pool of a Debian archive.
    Deb {
        name: String,
        sha256: Digest,
    },
    /// A package's name, which apt resolves.
    Apt(String),
    Url {
        url: String,
        sha256: Digest,
    },
    /// A folder, or a file of any of the other kinds.
    Local {
        path: PathBuf,
        sha256: Option<Digest>,
    },
}

fn check_url(file: &TypedFile, url: Word) -> Result<String, Error> {
    match url.0.split_once("://") {
        Some(("http" | "https" | "file", _)) => Ok(url.0),
        _ => Err(file.error(&url.0, "a `url` starts with https://, http:// or file://")),
    }
}

fn pinned(file: &TypedFile, name: &str, sha256: Option<Digest>) -> Result<Digest, Error> {
    sha256.ok_or_else(|| file.error(name, "missing key `sha256`: every download is pinned"))
}

impl Location {
    /// `base` is the folder of `file`, and `heading` is where to point an error.
    pub fn read(place: Place, file: &TypedFile, base: &Path, heading: &str) -> Result<Self, Error> {
        match place {
            Place { path: Some(path), git: None, rev: None, url: None, sha256: None } => {
                Ok(Self::Folder(base.join(path.0)))
            }
            Place { git: Some(Word(written)), rev, path: None, url: None, sha256: None } => {
                let no_rev = || file.error(&written, "missing key `rev`: a branch, tag or commit");
                let is_local = !written.split('/').next().unwrap_or("").contains(':');
                let url = if is_local { base.join(&written) } else { written.clone().into() };
                Ok(Self::Git {
                    rev: rev.ok_or_else(no_rev)?.0,
                    url: url.to_string_lossy().into(),
                    written,
                })
            }
            Place { url: Some(url), sha256, path: None, git: None, rev: None } => {
                Ok(Self::Archive {
                    sha256: pinned(file, &url.0, sha256)?,
                    url: check_url(file, url)?,
                })
            }
            _ => Err(file
                .error(heading, "a source is one of: `path`; `git` and `rev`; `url` and `sha256`")),
        }
    }
}

impl Package {
    pub(super) fn read(
        package: file::Package,
        file: &TypedFile,
        base: &Path,
    ) -> Result<Self, Error> {
        let file::Package { conda, deb, url, path, sha256, include } = package;
        let found = match (conda, deb, url, path) {
            (Some(Word(name)), None, None, None) => {
                let is_package = name.ends_with(".conda") || name.ends_with(".tar.bz2");
                if !is_package || name.split('/').count() < 3 {
                    return Err(
                        file.error(&name, "name a conda package as CHANNEL/PLATFORM/FILE.conda")
                    );
                }
                PackageFile::Conda { sha256: pinned(file, &name, sha256)?, name }
            }
            (None, Some(Word(name)), None, None) if name.contains('/') => {
                PackageFile::Deb { sha256: pinned(file, &name, sha256)?, name }
            }
            (None, Some(Word(name)), None, None) => match sha256 {
                None => PackageFile::Apt(name),
                Some(_) => {
                    return Err(file
                        .error(&name, "with `sha256`, give the path in the pool: pool/main/..."));
                }
            },
            (None, None, Some(url), None) => PackageFile::Url {
                sha256: pinned(file, &url.0, sha256)?,
                url: check_url(file, url)?,
            },
            (None, None, None, Some(path)) => {
                PackageFile::Local { path: base.join(path.0), sha256 }
            }
            _ => {
                return Err(
                    file.error("packages", "a package has one of `conda`, `deb`, `url` and `path`")
                );
            }
        };
        Ok(Self { file: found, include })
    }
}
