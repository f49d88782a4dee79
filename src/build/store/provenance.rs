//! How an entry of the store came about, beyond what its key says.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::format::listing::Entry;
use crate::sys::paths;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folder(#[serde(with = "paths::as_text")] pub PathBuf);

/// A raw entry has the first group of fields, and a settled entry the second.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The files of the host that the build read. The entry counts only where they are the same.
    pub host: Vec<Entry>,
    /// It was built in a used folder, or not watched, so it stays out of the remote cache.
    pub is_private: bool,
    /// Told again on each run that uses the entry.
    pub warnings: Vec<String>,
    /// The folders that stood for its root when it was built.
    pub old_roots: Vec<Folder>,
    /// The component's folder in the store that built it.
    pub workspace: Option<Folder>,

    pub repairs: Vec<Repair>,
    /// Of the rules and the ROCm data that chose the repairs.
    pub rules: Option<Digest>,
    /// Which patchelf, if a repair needed one.
    pub patchelf: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repair {
    pub rule: String,
    pub path: String,
    pub change: String,
}
