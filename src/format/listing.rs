//! Lists of files with their hashes, as manifests and the store record them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use crate::sys::{Result, paths, process, walk};

/// A tree's manifest. It is not a hidden file: artifact uploads drop those.
pub const MANIFEST: &str = "share/stage/manifest.json";
/// Only archives and images have it.
pub const SBOM: &str = "share/stage/sbom.cdx.json";

/// A package or a source that went into a component.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub kind: OriginKind,
    /// A channel and file name, a pool path, an address without credentials, or a folder's name.
    pub name: String,
    /// Of the download. For a repository or a folder, of the files that the build read.
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The checkout had other files than that commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    /// For a Debian package, the names in its `Depends`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends: Vec<String>,
    /// For a Debian package, the distribution that built it, where the package shows that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<String>,
}

impl Origin {
    pub fn new(kind: OriginKind, name: String, sha256: Digest) -> Self {
        let (commit, dirty, version, license, depends, distribution) = Default::default();
        Self { kind, name, sha256, commit, dirty, version, license, depends, distribution }
    }

    pub fn file_name(&self) -> &str {
        let place = self.name.split(['?', '#']).next().unwrap_or_default();
        place.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default()
    }

    /// The package that it depends on for the library `stem`.so.`major`, going by their names.
    pub fn dependency_with(&self, stem: &str, major: Option<&str>) -> Option<&str> {
        let letters = |name: &str| name.to_ascii_lowercase().replace(['-', '_', '.'], "");
        let is_it = |package: &&String| {
            letters(package).strip_prefix(&letters(stem)).is_some_and(|rest| {
                let rest = rest.trim_end_matches("t64");
                rest.is_empty() || Some(rest) == major
            })
        };
        self.depends.iter().find(is_it).map(String::as_str)
    }
}

/// `libnuma1` of `pool/main/n/numactl/libnuma1_2.0.16-1_amd64.deb`, and likewise for conda.
pub fn package_name(kind: OriginKind, path: &str) -> Option<&str> {
    let file = path.rsplit('/').next()?;
    match kind {
        OriginKind::Conda => file.rsplitn(3, '-').last(),
        OriginKind::Deb => file.split('_').next(),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OriginKind {
    Conda,
    Deb,
    Archive,
    Git,
    Folder,
    /// One that `--add` named.
    File,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "paths::as_text")]
    pub path: PathBuf,
    /// Empty for what no component installed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub component: String,
    /// For a file of a component with several packages, the [`Origin::file_name`] of its own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub package: String,
    #[serde(flatten)]
    pub content: Content,
}

impl Entry {
    /// It belongs to no component yet.
    pub fn new(path: impl Into<PathBuf>, content: Content) -> Self {
        Self { path: path.into(), component: String::new(), package: String::new(), content }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Content {
    Folder,
    File {
        sha256: Digest,
        size: u64,
        mode: Mode,
    },
    Link {
        #[serde(with = "paths::as_text")]
        target: PathBuf,
    },
}

/// Only the execute bit is kept, so that a tree does not depend on the umask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "644")]
    Plain,
    #[serde(rename = "755")]
    Executable,
}

impl Mode {
    pub fn of(bits: u32) -> Self {
        if bits & 0o111 == 0 { Self::Plain } else { Self::Executable }
    }

    pub fn bits(self) -> u32 {
        if self == Self::Plain { 0o644 } else { 0o755 }
    }
}

impl Content {
    /// Reads and hashes what is at `disk`; no link is followed.
    pub fn read(disk: &Path) -> Result<Self> {
        let metadata = fs_err::symlink_metadata(disk)?;
        Ok(if metadata.is_dir() {
            Self::Folder
        } else if metadata.is_symlink() {
            Self::Link { target: fs_err::read_link(disk)? }
        } else {
            let (size, mode) = (metadata.len(), Mode::of(metadata.mode()));
            Self::File { sha256: Digest::of_file(disk)?, size, mode }
        })
    }
}

/// One hash for a list of entries: their names, bytes and modes.
pub fn digest_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Digest {
    let mut bytes = Vec::new();
    for Entry { path, content, .. } in entries {
        let (kind, body): (&[u8], &[u8]) = match content {
            Content::Folder => (b"\0d", &[]),
            Content::File { sha256, mode: Mode::Plain, .. } => (b"\0f", sha256.as_ref()),
            Content::File { sha256, .. } => (b"\0x", sha256.as_ref()),
            Content::Link { target } => (b"\0l", paths::bytes(target)),
        };
        [paths::bytes(path), kind, body, b"\0"]
            .iter()
            .for_each(|part| bytes.extend_from_slice(part));
    }
    Digest::of(bytes)
}

/// Lists and hashes a folder.
pub fn describe(root: &Path) -> Result<Vec<Entry>> {
    walk::walk_all(root)?
        .par_iter()
        .with_max_len(1)
        .map(|(path, _)| {
            process::check_interrupt()?;
            let content = Content::read(&root.join(path))?;
            Ok(Entry::new(path, content))
        })
        .collect()
}
