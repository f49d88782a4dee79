//! The verdicts of a bisection that has not ended, so that the same command can resume it.

use std::collections::BTreeMap;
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
}

impl Journal {
    /// `question` covers all that a verdict depends on, besides what is tried.
    pub fn open(store: &Store, question: Digest) -> Self {
        let file = store.area(Area::Records).join(format!("bisect-{}", question.short()));
        // Only time is lost if it cannot be read.
        Self { stored: json::load_record(&file).unwrap_or_default(), file }
    }

    pub fn get(&self, tried: Digest) -> Option<Verdict> {
        self.stored.verdicts.get(&tried.to_string()).cloned()
    }

    pub fn add(&mut self, tried: Digest, verdict: Verdict) -> Result<Verdict> {
        self.stored.verdicts.insert(tried.to_string(), verdict.clone());
        json::save(&self.file, &self.stored).map(|()| verdict)
    }

    pub fn forget(&mut self) -> Result<()> {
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
