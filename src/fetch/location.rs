//! Where a source comes from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::format::digest::Digest;
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::sys::{Result, http, paths};

/// The keys of a [`Location`], as they are written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Place {
    pub path: Option<Word>,
    pub git: Option<Word>,
    pub rev: Option<Word>,
    pub url: Option<Word>,
    pub deb: Option<Word>,
    pub sha256: Option<Digest>,
}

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
    /// A tarball or a package in the pool of a Debian archive.
    Deb {
        name: String,
        sha256: Digest,
    },
}

/// An address as a manifest may hold it.
pub fn public_name(url: &str) -> String {
    if is_local(url) { paths::name(url.as_ref()).into() } else { http::redact(url) }
}

pub fn is_local(url: &str) -> bool {
    url.starts_with('/') || url.starts_with("file://")
}

/// `key` is the path of keys to `url` in `file`.
pub fn check_url(file: &TomlFile, key: &[&str], url: Word) -> Result<String> {
    match url.0.split_once("://") {
        Some(("http" | "https" | "file", _)) => Ok(url.0),
        _ => Err(file.error_at(key, "a `url` starts with https://, http:// or file://")),
    }
}

pub fn pinned(file: &TomlFile, key: &[&str], sha256: Option<Digest>) -> Result<Digest> {
    sha256.ok_or_else(|| file.error_at(key, "missing key `sha256`: every download is pinned"))
}

impl Location {
    pub const SHAPE: &str =
        "a source is one of: `path`; `git` and `rev`; `url` and `sha256`; `deb` and `sha256`";

    /// `base` is the folder of `file`, and `table` holds `place`.
    pub fn read(place: Place, file: &TomlFile, base: &Path, table: &str) -> Result<Self> {
        Self::read_at(place, file, base, &[table])
    }

    pub fn read_at(place: Place, file: &TomlFile, base: &Path, table: &[&str]) -> Result<Self> {
        let at = |key| [table, &[key]].concat();
        let Place { path, git, rev, url, deb, sha256 } = place;
        match (path, git, url, deb) {
            (Some(path), None, None, None) if rev.is_none() && sha256.is_none() => {
                Ok(Self::Folder(base.join(path.0)))
            }
            (None, Some(Word(written)), None, None) if sha256.is_none() => {
                let no_rev =
                    || file.error_at(&at("git"), "missing key `rev`: a branch, tag or commit");
                let is_local = !written.split('/').next().unwrap_or("").contains(':');
                let url = if is_local { base.join(&written) } else { written.clone().into() };
                Ok(Self::Git {
                    rev: rev.ok_or_else(no_rev)?.0,
                    url: url.to_string_lossy().into(),
                    written,
                })
            }
            (None, None, Some(url), None) if rev.is_none() => Ok(Self::Archive {
                sha256: pinned(file, &at("url"), sha256)?,
                url: check_url(file, &at("url"), url)?,
            }),
            (None, None, None, Some(Word(name))) if rev.is_none() => {
                if !name.contains('/')
                    || name.contains("://")
                    || paths::confine(name.as_ref()).is_none()
                {
                    let message = "give the file's path in Debian's archive: pool/main/...";
                    return Err(file.error_at(&at("deb"), message));
                }
                Ok(Self::Deb { sha256: pinned(file, &at("deb"), sha256)?, name })
            }
            _ => Err(file.error_at(table, Self::SHAPE)),
        }
    }
}
