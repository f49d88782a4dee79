//! The manifest as it is stored.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::policy::Policy;
use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::format::listing::{Entry, MANIFEST, Origin};
use crate::model::tree::Tree;
use crate::sys::{Error, Result, files, paths};

/// The prefix that components are configured with. It exists on no machine.
pub const INSTALL_PREFIX: &str = "/proc/stage";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub version: Format<1>,
    /// In build order.
    pub components: Vec<Component>,
    #[serde(default)]
    pub policy: Policy,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<AppliedPatch>,
    /// Those of the stack, the recipe and `-D`. `None` if it was not compiled, or they were not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defines: Option<BTreeMap<String, String>>,
    /// It was built with `--incremental`, so its bytes may depend on earlier builds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incremental: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppliedPatch {
    pub name: String,
    pub sha256: Digest,
}

impl Manifest {
    /// `None` for a tree that stage did not build.
    pub fn read(root: &Path) -> Result<Option<Self>> {
        Self::load(&root.join(MANIFEST))
    }

    /// As [`Self::read`], for a tree that may have been changed in memory.
    pub fn of(tree: &Tree) -> Result<Option<Self>> {
        Self::load(&tree.disk(MANIFEST.as_ref()))
    }

    fn load(path: &Path) -> Result<Option<Self>> {
        let manifest: Option<Self> = files::optional(json::load(path))?;
        let mut entries = manifest.iter().flat_map(|manifest| &manifest.files);
        match entries.find(|entry| paths::confine(&entry.path).as_ref() != Some(&entry.path)) {
            Some(entry) => {
                let cause = format!("`{}` is not a path inside the tree", paths::show(&entry.path));
                Err(files::naming(path)(Error::new(cause)))
            }
            None => Ok(manifest),
        }
    }

    pub fn text(&self) -> String {
        json::pretty(self)
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        files::replace(&root.join(MANIFEST), self.text().as_bytes(), 0o644)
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
