//! The verdicts of a bisection that has not ended, so that the same command can resume it.
//!
//! Anything may have changed since an earlier run, so its verdicts only guide a search. Those that
//! the answer rests on are doubted, and the search is repeated until it rests on this run's alone.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::store::{Area, Store};
use crate::sys::{Result, files};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Verdict {
    Passes,
    Fails {
        how: String,
        /// The output has a complaint of ld.so.
        is_refused: bool,
    },
    /// It says nothing about the failure that is sought.
    Skipped {
        why: String,
    },
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: Format<1>,
    verdicts: BTreeMap<String, Verdict>,
}

pub struct Journal {
    file: PathBuf,
    stored: Stored,
    /// The keys of what an earlier run stored.
    old: BTreeSet<String>,
    doubted: BTreeMap<String, Verdict>,
    /// The search may have followed verdicts that have been dropped since.
    was_misled: bool,
}

impl Journal {
    /// `question` covers all that a verdict depends on, besides what is tried.
    pub fn open(store: &Store, question: Digest) -> Self {
        let file = store.area(Area::Records).join(format!("bisect-{}", question.short()));
        // Only time is lost if it cannot be read.
        let stored: Stored = json::load_record(&file).unwrap_or_default();
        let old = stored.verdicts.keys().cloned().collect();
        Self { file, stored, old, doubted: BTreeMap::new(), was_misled: false }
    }

    pub fn get(&self, tried: Digest) -> Option<Verdict> {
        self.stored.verdicts.get(&tried.to_string()).cloned()
    }

    pub fn is_old(&self, tried: Digest) -> bool {
        self.old.contains(&tried.to_string())
    }

    /// Drops those of `decisive` that are an earlier run's. Returns whether to search again.
    pub fn doubt(&mut self, decisive: impl IntoIterator<Item = Digest>) -> bool {
        let keys = decisive.into_iter().map(|tried| tried.to_string());
        let old = Vec::from_iter(keys.filter(|key| self.old.remove(key)));
        self.doubted.extend(old.iter().filter_map(|key| self.stored.verdicts.remove_entry(key)));
        std::mem::take(&mut self.was_misled) || !old.is_empty()
    }

    /// If it contradicts an earlier run, all of that run is forgotten.
    pub fn add(&mut self, tried: Digest, verdict: Verdict) -> Result<Verdict> {
        let key = tried.to_string();
        if self.doubted.get(&key).is_some_and(|old| discriminant(old) != discriminant(&verdict)) {
            let old = std::mem::take(&mut self.old);
            self.was_misled = true;
            self.stored.verdicts.retain(|key, _| !old.contains(key));
        }
        self.stored.verdicts.insert(key, verdict.clone());
        json::save(&self.file, &self.stored).map(|()| verdict)
    }

    pub fn forget(&mut self) -> Result<()> {
        self.old.clear();
        self.stored.verdicts.clear();
        files::remove(&self.file)
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passes => f.write_str("passes"),
            Self::Fails { how, .. } => write!(f, "fails: {how}"),
            Self::Skipped { why } => write!(f, "skipped: {why}"),
        }
    }
}
