//! The record of what a build asked of its host, as an entry keeps it. `build/reads/` makes it.

use std::fmt;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::format::setting::Name;
use crate::sys::paths::{self, show};

pub const UNSTEADY: &str = "changed during the build";

/// A path is kept as the build spelled it, so that the kernel follows its links afresh each time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    /// Whether it exists, its type and size, and its target if it is a link.
    Look(#[serde(with = "paths::as_text")] PathBuf),
    /// The same, and a file's bytes or a folder's names.
    Read(#[serde(with = "paths::as_text")] PathBuf),
    /// Where `PATH` has this: `bin/NAME` in its folders, and anything else in their prefixes.
    OnPath(#[serde(with = "paths::as_text")] PathBuf),
    /// Which instructions this processor has.
    Processor,
    /// Which CMake, Ninja, compilers and Python modules `stage` hands to the build.
    Tools,
    Describe(Describe),
}

/// `git describe`, in a folder of a source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Describe {
    pub source: Name,
    #[serde(with = "paths::as_text")]
    pub folder: PathBuf,
    pub words: Vec<String>,
}

/// Each question with its answer. Answers are only ever compared.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reads(pub Vec<(Question, String)>);

impl Reads {
    /// The questions whose answers changed while the build ran.
    pub fn unsteady(&self) -> impl Iterator<Item = &Question> {
        self.0.iter().filter(|(_, answer)| answer == UNSTEADY).map(|(question, _)| question)
    }

    /// The questions that get another answer now, with that answer.
    pub fn changed(&self, ask: &(dyn Fn(&Question) -> String + Sync)) -> Vec<(&Question, String)> {
        let answers: Vec<_> = self
            .0
            .par_iter()
            .map(|(question, was)| Some((question, ask(question))).filter(|(_, now)| now != was))
            .collect();
        answers.into_iter().flatten().collect()
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Look(path) | Self::Read(path) => f.write_str(&show(path)),
            Self::OnPath(sought) => match sought.strip_prefix("bin") {
                Ok(name) if name.file_name().is_some() => write!(f, "{} on PATH", show(name)),
                _ => f.write_str("the folders of PATH"),
            },
            Self::Tools => f.write_str("where the build tools are"),
            Self::Processor => f.write_str("the processor"),
            Self::Describe(describe) => write!(f, "`git describe` in {}", describe.source),
        }
    }
}
