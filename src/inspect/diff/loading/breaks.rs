//! The result of loading both trees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use foldhash::HashMap;

use crate::inspect::diff::change::Impact;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Library,
    Symbol,
}

/// Something that a file of the new tree asks for, and no longer gets from the tree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Break {
    pub lack: Lack,
    /// A symbol has its version after `@`.
    pub name: String,
    pub user: PathBuf,
    /// The file of the old tree that it came from, if any did.
    pub supplier: Option<PathBuf>,
}

impl Break {
    pub fn without_version(&self) -> &str {
        self.name.split('@').next().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Loading {
    /// Each is only risky if the host, or a plug-in's program, may still supply it.
    pub breaks: BTreeMap<Break, Impact>,
    /// For each library of the new tree that has changed, itself and those of the tree that it loads.
    pub loaded_with: HashMap<PathBuf, Vec<PathBuf>>,
    /// For each library of the new tree, the files that open it at run time.
    pub openers: HashMap<PathBuf, BTreeSet<PathBuf>>,
    pub not_checked: BTreeSet<String>,
}

impl Loading {
    pub fn add(&mut self, found: Break, impact: Impact) {
        let worst = self.breaks.entry(found).or_insert(impact);
        *worst = impact.min(*worst);
    }
}
