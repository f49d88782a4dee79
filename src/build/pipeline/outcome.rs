//! What a build or a plan comes to, as data.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::build::builder::Fault;
use crate::format::digest::Digest;
use crate::format::setting::Name;
use crate::report::checks::Tested;
use crate::report::{self, Finding};
use crate::store::{Reason, Repair};
use crate::sys::{Blame, Error, Result};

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
    /// What `stage` changed in the files that it installed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// `--deny-warnings` counts these with the findings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Each as its words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<Vec<String>>,
    /// The same commands with their folder and environment, for a shell.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub script: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
    #[serde(flatten, serialize_with = "as_fields")]
    pub failure: Option<Error>,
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
            repairs: Vec::new(),
            warnings: Vec::new(),
            commands: Vec::new(),
            script: String::new(),
            logs: None,
            failure: None,
        }
    }
}

/// The folder that holds the evidence of a failed step.
pub fn bundle_of(error: &Error) -> Option<&Path> {
    error.find::<Fault>()?.bundle.as_deref()
}

fn as_fields<S: serde::Serializer>(failure: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    let text = failure.as_ref().map(|error| {
        let help = error.advice().map(|help| format!("\nhelp: {help}"));
        ("error", error.message() + &help.unwrap_or_default())
    });
    let bundle = failure.as_ref().and_then(bundle_of);
    to.collect_map(
        text.into_iter().chain(bundle.map(|path| ("bundle", path.to_string_lossy().into()))),
    )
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
    Conflict(Error),
}

/// The result of `--check NAME`.
#[derive(Debug)]
pub struct Checked {
    pub name: Name,
    pub result: Result<Tested>,
}

impl Built {
    pub fn is_published(&self) -> bool {
        matches!(self.publication, Some(Publication::Published(_) | Publication::Unchanged(_)))
    }

    pub fn findings(&self) -> &[Finding] {
        match &self.publication {
            Some(
                Publication::Published(findings)
                | Publication::Unchanged(findings)
                | Publication::Rejected(findings, _),
            ) => findings,
            _ => &[],
        }
    }

    /// Whose fault it is, if there is no good tree. The verdicts of tests are judged apart.
    pub fn blame(&self, deny_warnings: bool) -> Option<Blame> {
        let has_failed_check = self.checks.iter().any(|checked| checked.result.is_err());
        let is_at_fault = !self.is_published()
            || has_failed_check
            || (deny_warnings && self.components.iter().any(|one| !one.warnings.is_empty()))
            || report::fails(self.findings(), deny_warnings);
        if self.was_prevented() {
            Some(Blame::Circumstances)
        } else {
            is_at_fault.then_some(Blame::Subject)
        }
    }

    /// Whether something failed for which no recipe or source is to blame.
    fn was_prevented(&self) -> bool {
        let of_checks = self.checks.iter().filter_map(|checked| checked.result.as_ref().err());
        let mut failures =
            self.components.iter().filter_map(|outcome| outcome.failure.as_ref()).chain(of_checks);
        failures.any(|failure| failure.blame() == Blame::Circumstances)
    }
}
