//! Which package each file of a component came from, so that an SBOM can follow what ships.

use std::path::PathBuf;

use foldhash::HashMap;

use crate::build::source::Unpacked;
use crate::format::listing::{Content, Entry};
use crate::inspect::fix::Change;
use crate::inspect::verify::repair::Action;
use crate::sys::{Result, walk};

#[derive(Default)]
pub struct PackagesOfFiles(HashMap<PathBuf, String>);

impl PackagesOfFiles {
    /// A file that several have belongs to the first. With one package there is nothing to tell.
    pub fn before_merging(packages: &[Unpacked]) -> Result<Self> {
        let mut this = Self::default();
        for package in packages.iter().filter(|_| packages.len() > 1) {
            for (path, _) in walk::walk_all(&package.root)? {
                this.0.entry(path).or_insert_with(|| package.origin.file_name().into());
            }
        }
        Ok(this)
    }

    pub fn after_repairs(raw: &[Entry], changes: &[Change]) -> Self {
        let known = raw.iter().filter(|entry| !entry.package.is_empty());
        let mut this = Self(known.map(|own| (own.path.clone(), own.package.clone())).collect());
        for change in changes {
            if let Action::MoveFrom(from) = &change.action
                && let Some(package) = this.0.remove(from)
            {
                this.0.insert(change.path.clone(), package);
            }
        }
        this
    }

    pub fn label(mut self, mut entries: Vec<Entry>) -> Vec<Entry> {
        for entry in entries.iter_mut().filter(|own| matches!(own.content, Content::File { .. })) {
            entry.package = self.0.remove(&entry.path).unwrap_or_default();
        }
        entries
    }
}
