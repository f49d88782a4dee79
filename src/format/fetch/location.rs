//! Where a source comes from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::format::digest::Digest;
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::sys::Result;

/// The keys of a [`Location`], as they are written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Place {
    pub path: Option<Word>,
    pub git: Option<Word>,
    pub rev: Option<Word>,
    pub url: Option<Word>,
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
}

pub fn check_url(file: &TomlFile, url: Word) -> Result<String> {
    match url.0.split_once("://") {
        Some(("http" | "https" | "file", _)) => Ok(url.0),
        _ => Err(file.error(&url.0, "a `url` starts with https://, http:// or file://")),
    }
}

pub fn pinned(file: &TomlFile, name: &str, sha256: Option<Digest>) -> Result<Digest> {
    sha256.ok_or_else(|| file.error(name, "missing key `sha256`: every download is pinned"))
}

impl Location {
    /// `base` is the folder of `file`, and `heading` is where to point an error.
    pub fn read(place: Place, file: &TomlFile, base: &Path, heading: &str) -> Result<Self> {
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
