//! One cause, one finding: what the rules saw file by file is merged here.

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use crate::model::elf::Soname;
use crate::model::manifest::Exception;
use crate::report::{Evidence, Finding, Severity, Topic, TopicId};
use crate::sys::paths::show;

pub const UNUSED_EXCEPTION: Topic = Topic {
    id: TopicId::UnusedException,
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
    /// A key that only one rule knows. It is compared, and never shown.
    Own(String),
}

/// A finding about one file, not yet merged with others of the same cause.
pub struct Draft {
    pub finding: Finding,
    /// Drafts of one rule with the same cause become one finding.
    cause: Option<Cause>,
    /// Where another rule reports one of these, this draft is only a line in that finding.
    symptom_of: Vec<Cause>,
    effect: Option<String>,
    /// Drafts of one cause stay apart if this differs: one headline would not be true of both.
    claim: String,
    /// Nothing is known to fail because of it yet, so it is listed after what does.
    is_latent: bool,
}

impl From<Finding> for Draft {
    fn from(finding: Finding) -> Self {
        let (symptom_of, claim) = Default::default();
        Self { finding, cause: None, symptom_of, effect: None, claim, is_latent: false }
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

    pub fn claiming(self, claim: impl Into<String>) -> Self {
        Self { claim: claim.into(), ..self }
    }

    pub fn latent(self) -> Self {
        Self { is_latent: true, ..self }
    }
}

/// The findings in order of harm. Among equals, the order of the rules puts causes first.
pub fn merge(drafts: Vec<Draft>, unused: &[Exception]) -> Vec<Finding> {
    let mut reporters: HashMap<Cause, HashSet<TopicId>> = HashMap::default();
    for draft in &drafts {
        if let Some(cause) = &draft.cause {
            reporters.entry(cause.clone()).or_default().insert(draft.finding.rule);
        }
    }

    let mut groups: Vec<(Draft, Vec<Finding>)> = Vec::new();
    let mut positions: HashMap<_, usize> = HashMap::default();
    let mut effects: HashMap<Cause, Vec<Option<String>>> = HashMap::default();
    for draft in drafts {
        let rule = draft.finding.rule;
        let is_reported = |cause: &&Cause| {
            reporters.get(cause).is_some_and(|by| by.iter().any(|other| *other != rule))
        };
        if let Some(root) = draft.symptom_of.iter().find(is_reported) {
            effects.entry(root.clone()).or_default().push(draft.effect);
            continue;
        }
        let key = |cause| (rule, draft.finding.severity, cause, draft.claim.clone());
        match draft.cause.clone().map(|cause| positions.entry(key(cause))) {
            Some(Entry::Occupied(first)) => groups[*first.get()].1.push(draft.finding),
            first => {
                first.map(|first| first.or_insert(groups.len()));
                groups.push((draft, Vec::new()));
            }
        }
    }

    let complete = |(draft, others): (Draft, Vec<Finding>)| {
        let effects = draft.cause.and_then(|cause| effects.remove(&cause)).unwrap_or_default();
        let is_latent = draft.is_latent && effects.is_empty();
        let mut lines: Vec<String> = effects.into_iter().flatten().collect();
        lines.dedup();
        (lines.iter().take(3).fold(join(draft.finding, others), Finding::detail), is_latent)
    };
    let unused = unused.iter().map(|exception| (unused_exception(exception), true));
    let mut findings: Vec<_> = groups.into_iter().map(complete).chain(unused).collect();
    findings.sort_by_key(|(finding, is_latent)| (finding.severity, *is_latent));
    findings.into_iter().map(|(finding, _)| finding).collect()
}

/// Lists the other files. Evidence that they do not share is marked as the first file's.
fn join(mut first: Finding, mut others: Vec<Finding>) -> Finding {
    others.retain(|other| other.path != first.path);
    if others.is_empty() {
        return first;
    }
    let mark = |evidence: Evidence| {
        let names_first = matches!(&evidence, Evidence::About { file, .. } if *file == first.path);
        match names_first || others.iter().all(|other| other.evidence.contains(&evidence)) {
            true => evidence,
            false => Evidence::OnlyFor { file: first.path.clone(), evidence: Box::new(evidence) },
        }
    };
    first.evidence = first.evidence.into_iter().map(mark).collect();
    first.also = others.into_iter().map(|other| other.path).collect();
    first.also.sort();
    first.also.dedup();
    first.evidence.push(Evidence::SameFor(first.also.clone()));
    first
}

fn unused_exception(Exception { rule, path, reason }: &Exception) -> Finding {
    let headline = format!("the exception for {rule} at {path} matches nothing");
    Finding::new(UNUSED_EXCEPTION.id, Severity::Warning, path.to_string(), headline)
        .detail(format!("its reason was: {}", show(reason)))
        .help("remove the exception")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::RuleId;

    fn draft(rule: RuleId, path: &str, evidence: &str, cause: &str) -> Draft {
        let finding = Finding::new(rule, Severity::Error, path, "wrong").detail(evidence);
        finding.caused_by(Cause::Own(cause.into()))
    }

    fn message(drafts: [Draft; 2]) -> serde_json::Value {
        serde_json::json!(merge(drafts.into(), &[]))[0]["message"].take()
    }

    #[test]
    fn evidence_that_is_not_shared_names_its_file() {
        let drafts = [("bin/p", "shared\nin lib"), ("bin/q", "shared\nin lib64")];
        let drafts = drafts.map(|(path, evidence)| draft(RuleId::Unresolved, path, evidence, ""));
        assert_eq!(message(drafts), "wrong\nshared\nfor bin/p, in lib\nthe same goes for bin/q");
    }

    #[test]
    fn evidence_names_a_file_only_by_being_about_it() {
        let drafts =
            [("bin/p", "loaded with bin/plugin"), ("bin/q", "alone")].map(|(path, line)| {
                let finding = Finding::new(RuleId::Symbol, Severity::Error, path, "wrong");
                finding
                    .about(path.as_ref(), "needs it")
                    .detail(line)
                    .caused_by(Cause::Own("".into()))
            });
        assert_eq!(
            message(drafts),
            "wrong\nbin/p needs it\nfor bin/p, loaded with bin/plugin\nthe same goes for bin/q"
        );
    }

    #[test]
    fn no_file_is_lost_and_what_fails_comes_first() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let count = random.usize(..30);
            let drafts = (0..count).map(|index| {
                let rule = [RuleId::Symlink, RuleId::Symbol][random.usize(..2)];
                let draft = draft(rule, &index.to_string(), "", &random.u8(..4).to_string());
                if rule == RuleId::Symlink { draft.latent() } else { draft }
            });
            let merged = merge(drafts.collect(), &[]);
            assert_eq!(merged.iter().map(|finding| 1 + finding.also.len()).sum::<usize>(), count);
            assert!(merged.is_sorted_by_key(|finding| finding.rule == RuleId::Symlink.into()));
        }
    }
}
