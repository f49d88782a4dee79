//! The record of what `stage build` put into a prefix. It holds no absolute path and no time.

mod policy;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::stored::{self, Format};
use crate::sys::{files, paths};
pub use policy::{Exception, Policy};

/// Not a hidden file: artifact uploads drop those.
pub const PATH: &str = "share/stage/manifest.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub version: Format<1>,
    /// In build order.
    pub components: Vec<Component>,
    #[serde(default)]
    pub policy: Policy,
    /// Paths that a `stage fix` in place had begun to change; the next one finishes the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairing: Vec<crate::elf::Soname>,
    /// In byte order, without the manifest itself.
    pub files: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// An SPDX expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    pub origins: Vec<Origin>,
}

/// A package or a source that went into a component.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub kind: OriginKind,
    /// A channel and file name, a pool path, an address without credentials, or a folder's name.
    pub name: String,
    /// Of the download, or of the files that the build read.
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OriginKind {
    Conda,
    Deb,
    Archive,
    Git,
    Folder,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "paths::as_text")]
    pub path: PathBuf,
    /// Empty for what no component installed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub component: String,
    #[serde(flatten)]
    pub content: Content,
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
    pub fn read(disk: &Path) -> io::Result<Self> {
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

impl Manifest {
    /// `None` for a tree that stage did not build.
    pub fn read(root: &Path) -> io::Result<Option<Self>> {
        let path = root.join(PATH);
        let manifest: Option<Self> = files::optional(stored::load(&path))?;
        let mut entries = manifest.iter().flat_map(|manifest| &manifest.files);
        match entries.find(|entry| paths::confine(&entry.path).as_ref() != Some(&entry.path)) {
            Some(entry) => {
                let cause = format!("`{}` is not a path inside the tree", paths::show(&entry.path));
                Err(files::naming(&path)(files::invalid(cause)))
            }
            None => Ok(manifest),
        }
    }

    pub fn text(&self) -> String {
        stored::pretty(self)
    }

    pub fn write(&self, root: &Path) -> io::Result<()> {
        files::replace(&root.join(PATH), self.text().as_bytes(), 0o644)
    }

    fn position(&self, path: &Path) -> Result<usize, usize> {
        self.files.binary_search_by(|entry| paths::bytes(&entry.path).cmp(paths::bytes(path)))
    }

    pub fn entry(&self, path: &Path) -> Option<&Entry> {
        self.position(path).ok().map(|index| &self.files[index])
    }

    /// Adds an entry, or replaces the one at its path.
    pub fn insert(&mut self, entry: Entry) {
        match self.position(&entry.path) {
            Ok(index) => self.files[index] = entry,
            Err(index) => self.files.insert(index, entry),
        }
    }

    pub fn remove(&mut self, path: &Path) -> Option<Entry> {
        self.position(path).ok().map(|index| self.files.remove(index))
    }
}
