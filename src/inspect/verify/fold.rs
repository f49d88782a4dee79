//! One cause, one finding: what the rules saw file by file is folded here.

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use crate::format::report::{Finding, Severity, Topic, some_of};
use crate::model::elf::Soname;
use crate::model::manifest::Exception;
use crate::sys::paths::show;

pub const UNUSED_EXCEPTION: Topic = Topic {
    name: "unused-exception",
    finds: "an exception that no longer matches any finding",
    why: "A forgotten exception would hide the next real fault at its path. It is reported \
          whenever its rule has run, and cannot be selected or ignored by itself.",
    fix: "remove it from the stack or the settings file.",
};

/// A thing that is wrong with a tree, by which findings are told apart and tied together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// Links lead to this path, which is not there.
    DeadLink(PathBuf),
    Malformed(PathBuf),
    NoSonameLink(PathBuf),
    Misplaced(PathBuf),
    /// The tree has this library, and a user of it does not look there.
    Unreachable(Soname),
    Absent(Soname),
    /// The host supplies this library.
    FromHost(Soname),
    /// A cause that only one rule knows.
    Own(String),
}

/// A finding about one file, before folding.
pub struct Draft {
    pub finding: Finding,
    /// Drafts of one rule with the same cause become one finding.
    cause: Option<Cause>,
    /// Where another rule reports one of these, this draft is only a line in that finding.
    symptom_of: Vec<Cause>,
    effect: Option<String>,
}

impl From<Finding> for Draft {
    fn from(finding: Finding) -> Self {
        Self { finding, cause: None, symptom_of: Vec::new(), effect: None }
    }
}

impl Finding {
    pub(super) fn caused_by(self, cause: Cause) -> Draft {
        Draft { cause: Some(cause), ..self.into() }
    }
}

impl Draft {
    pub fn symptom_of(mut self, causes: impl IntoIterator<Item = Cause>) -> Self {
        self.symptom_of.extend(causes);
        self
    }

    /// The line that it adds to the finding that explains it.
    pub fn effect(self, line: String) -> Self {
        Self { effect: Some(line), ..self }
    }
}

pub fn fold(mut drafts: Vec<Draft>, exceptions: &[Exception], ran: &[&str]) -> Vec<Finding> {
    let unused = apply_exceptions(&mut drafts, exceptions, ran);
    let mut tellers: HashMap<Cause, HashSet<&str>> = HashMap::default();
    for draft in &drafts {
        if let Some(cause) = &draft.cause {
            tellers.entry(cause.clone()).or_default().insert(draft.finding.rule);
        }
    }

    let mut folded: Vec<(Option<Cause>, Finding)> = Vec::new();
    let mut positions: HashMap<_, usize> = HashMap::default();
    let mut effects: HashMap<Cause, Vec<String>> = HashMap::default();
    for Draft { finding, cause, symptom_of, effect } in drafts {
        let is_told = |cause: &Cause| {
            tellers.get(cause).is_some_and(|by| by.iter().any(|r| *r != finding.rule))
        };
        if let Some(root) = symptom_of.into_iter().find(is_told) {
            effects.entry(root).or_default().extend(effect);
            continue;
        }
        match cause.clone().map(|cause| positions.entry((finding.rule, finding.severity, cause))) {
            Some(Entry::Occupied(first)) => folded[*first.get()].1.also.push(finding.path),
            first => {
                first.map(|first| first.or_insert(folded.len()));
                folded.push((cause, finding));
            }
        }
    }

    let complete = |(cause, mut finding): (Option<Cause>, Finding)| {
        finding.also.sort();
        finding.also.dedup();
        finding.also.retain(|path| *path != finding.path);
        if !finding.also.is_empty() {
            let others = some_of(finding.also.iter().map(show), 5);
            finding = finding.detail(format!("the same goes for {others}"));
        }
        let mut lines = cause.and_then(|cause| effects.remove(&cause)).unwrap_or_default();
        lines.dedup();
        lines.iter().take(3).fold(finding, Finding::detail)
    };
    let mut findings: Vec<Finding> = folded.into_iter().map(complete).chain(unused).collect();
    // Stable, so rules keep the order of their list: causes before what follows from them.
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Drops the drafts that are excepted, and reports the exceptions that dropped none.
fn apply_exceptions(
    drafts: &mut Vec<Draft>,
    exceptions: &[Exception],
    ran: &[&str],
) -> Vec<Finding> {
    let covers = |exception: &Exception, draft: &Draft| {
        exception.covers(draft.finding.rule, &draft.finding.path)
    };
    let unused = (exceptions.iter())
        .filter(|exception| ran.contains(&exception.rule.trim()))
        .filter(|exception| !drafts.iter().any(|draft| covers(exception, draft)))
        .map(|Exception { rule, path, reason }| {
            let headline = format!("the exception for {rule} at {path} matches nothing");
            Finding::new(UNUSED_EXCEPTION.name, Severity::Warning, path.to_string(), headline)
                .detail(format!("its reason was: {}", show(reason)))
                .help("remove the exception")
        })
        .collect();
    drafts.retain(|draft| !exceptions.iter().any(|exception| covers(exception, draft)));
    unused
}
