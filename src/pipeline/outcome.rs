//! What a build or a plan comes to, as data.

use std::path::PathBuf;

use serde::Serialize;

use crate::cmake;
use crate::digest::Digest;
use crate::prefix::Conflict;
use crate::recipe::Name;
use crate::report::Finding;
use crate::report::junit::Case;
use crate::source;
use crate::store::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Built,
    Cached,
    Failed,
    Skipped,
    Pending,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub name: Name,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Digest>,
    /// Why it was, or will be, made again.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "with_messages")]
    pub reasons: Vec<Reason>,
    /// Each as its words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Vec<String>>,
    /// The same commands with their folder and environment, for a shell.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub script: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
    #[serde(flatten)]
    pub failure: Option<Failure>,
}

fn with_messages<S: serde::Serializer>(reasons: &[Reason], to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Told<'a> {
        message: String,
        #[serde(flatten)]
        reason: &'a Reason,
    }
    to.collect_seq(reasons.iter().map(|reason| Told { message: reason.to_string(), reason }))
}

impl Outcome {
    pub(super) fn new(name: &Name, status: Status) -> Self {
        Self {
            name: name.clone(),
            status,
            key: None,
            reasons: Vec::new(),
            commands: Vec::new(),
            script: String::new(),
            logs: None,
            failure: None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<String>,
    #[serde(skip)]
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The project or its recipe.
    Component,
    /// The network, the disk or a file that could not be read.
    Circumstances,
    /// Another component's failure stopped it.
    Nobody,
}

impl Failure {
    pub(super) fn new(blame: Blame, error: impl ToString) -> Self {
        Self { error: error.to_string(), bundle: None, blame }
    }
}

impl From<cmake::Error> for Failure {
    fn from(error: cmake::Error) -> Self {
        match error {
            cmake::Error::Fault(fault) => Self {
                bundle: fault.bundle.map(|folder| folder.to_string_lossy().into()),
                ..Self::new(Blame::Component, fault.message)
            },
            cmake::Error::Cancelled => Self::new(Blame::Nobody, error),
            cmake::Error::Io(error) => error.into(),
        }
    }
}

impl From<Conflict> for Failure {
    fn from(conflict: Conflict) -> Self {
        Self::new(Blame::Component, conflict)
    }
}

impl From<source::Error> for Failure {
    fn from(error: source::Error) -> Self {
        Self::new(Blame::Circumstances, error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Blame::Circumstances, error)
    }
}

#[derive(Debug)]
pub struct Built {
    pub components: Vec<Outcome>,
    /// `None` if a component failed.
    pub publication: Option<Publication>,
    pub checks: Vec<Checked>,
}

#[derive(Debug)]
pub enum Publication {
    Published(Vec<Finding>),
    /// The prefix already held this very tree.
    Unchanged(Vec<Finding>),
    /// The tree failed `verify`, and is kept in this folder.
    Rejected(Vec<Finding>, PathBuf),
    Conflict(Conflict),
}

/// The result of `--check NAME`.
#[derive(Debug)]
pub struct Checked {
    pub name: Name,
    pub result: Result<(Vec<Case>, Option<PathBuf>), Failure>,
}

impl Built {
    /// Whether something failed for which no recipe or source is to blame.
    pub fn was_prevented(&self) -> bool {
        let of_checks = self.checks.iter().filter_map(|checked| checked.result.as_ref().err());
        let mut failures =
            self.components.iter().filter_map(|outcome| outcome.failure.as_ref()).chain(of_checks);
        failures.any(|failure| failure.blame == Blame::Circumstances)
    }
}
