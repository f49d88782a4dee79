//! How an entry of the store came about, beyond what its key says.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reads::Reads;
use crate::format::digest::Digest;
use crate::sys::paths;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder(#[serde(with = "paths::as_text")] pub PathBuf);

/// A raw entry has the first group of fields, and a repaired entry the second.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// What the build asked of the host. The entry counts only where the answers are the same.
    pub reads: Reads,
    /// Why `reads` is not the whole story.
    pub gap: Option<String>,
    pub is_incremental: bool,
    pub unread_defines: Vec<String>,
    /// What a script looked for in its sources, and neither found nor made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sought: Vec<String>,
    /// The folders that stood for its root when it was built.
    pub old_roots: Vec<Folder>,
    /// The component's folder in the store that built it.
    pub workspace: Option<Folder>,

    pub repairs: Vec<Repair>,
    /// The files that still hold the path of `workspace`.
    pub naming_the_store: Vec<String>,
    /// The binaries that name a file of theirs by the prefix that they were configured for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub naming_the_prefix: Vec<String>,
    /// Of the rules and the ROCm data that chose the repairs.
    pub rules: Option<Digest>,
    /// Which patchelf, if a repair needed one.
    pub patchelf: Option<String>,
}

impl Provenance {
    /// Why another machine must not be given this entry.
    pub fn why_private(&self) -> Option<String> {
        match self.reads.unsteady().next() {
            _ if self.is_incremental => Some("it was built with --incremental".into()),
            _ if self.gap.is_some() => Some("its build was not traced".into()),
            unsteady => unsteady.map(|question| format!("{question} changed while it was built")),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repair {
    pub rule: String,
    pub path: String,
    pub change: String,
}
