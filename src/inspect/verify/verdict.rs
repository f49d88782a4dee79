//! Running the rules on a tree.

use std::path::Path;

use super::merge::{Draft, merge};
use super::model::Model;
use super::options::Options;
use super::other_rocm::OtherRocm;
use super::rules;
use super::rules::nothing_checked::{unread_in_tree, unread_on_host};
use crate::model::host::Host;
use crate::model::manifest::{Exception, Manifest, Policy};
use crate::model::tree::Tree;
use crate::report::{Finding, RuleId, TopicId};
use crate::sys::Result;

pub struct Verdict {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The exceptions whose rule ran, and found nothing for them to excuse.
    pub unused: Vec<Exception>,
}

/// Runs the rules on the folder `prefix`, as `host` would load it. Nothing in it is run or changed.
pub fn verify(prefix: &Path, host: &Host, options: &Options) -> Result<Vec<Finding>> {
    Ok(verify_tree(&Tree::scan(prefix, host.glibc.arch)?, host, options))
}

pub fn verify_tree(tree: &Tree, host: &Host, options: &Options) -> Vec<Finding> {
    judge(tree, host, options).findings
}

pub fn judge(tree: &Tree, host: &Host, options: &Options) -> Verdict {
    judge_with(tree, host, options, None)
}

pub(super) fn judge_with(
    tree: &Tree,
    host: &Host,
    options: &Options,
    rocm: Option<&OtherRocm>,
) -> Verdict {
    let manifest = if tree.is_partial { Ok(None) } else { Manifest::of(tree) };
    let policy = options.policy_over(match &manifest {
        Ok(Some(manifest)) => manifest.policy.clone(),
        _ => Policy::default(),
    });
    let model = Model::new(tree, host, &policy, options, manifest, rocm);
    let mut drafts: Vec<_> = rules::chosen(options).flat_map(|rule| (rule.check)(&model)).collect();
    // What lies behind a closed folder is not missing. That folder has a finding of its own.
    let is_partly_closed = unread_in_tree(tree).is_some();
    let reports_it = [RuleId::Malformed, RuleId::Manifest].map(TopicId::Rule);
    drafts.retain(|Draft { finding, .. }| {
        !is_partly_closed || reports_it.contains(&finding.rule) || !tree.hides(&finding.path)
    });
    if options.runs(RuleId::NothingChecked) {
        let in_tree = (!options.runs(RuleId::Malformed)).then(|| unread_in_tree(tree)).flatten();
        drafts.extend(
            in_tree
                .into_iter()
                .chain(rocm.and_then(OtherRocm::unread))
                .chain(unread_on_host(host))
                .map(Draft::from),
        );
    }
    let mut unused = policy.exceptions.clone();
    unused.retain(|exception| {
        options.runs(exception.rule)
            && !is_partly_closed
            && !drafts.iter().any(|draft| exception.excuses(&draft.finding))
    });
    drafts.retain(|Draft { finding, .. }| {
        let is_excepted = policy.exceptions.iter().any(|exception| exception.excuses(finding));
        if is_excepted {
            tracing::debug!("an exception covers {}: {}", finding.rule, finding.headline());
        }
        !is_excepted
    });

    let mut findings = merge(drafts, &unused);
    super::repair::advice::withdraw_false_offers(&model, &mut findings);
    if let Ok(Some(manifest)) = &model.manifest {
        findings.iter_mut().for_each(|finding| finding.component = component(manifest, finding));
    }
    Verdict { findings, unused }
}

/// The component that installed every file of a finding.
fn component(manifest: &Manifest, finding: &Finding) -> Option<String> {
    let owner = |path: &Path| manifest.entry(path).map(|entry| &entry.component);
    let first = owner(&finding.path).filter(|name| !name.is_empty())?;
    finding.also.iter().all(|path| owner(path) == Some(first)).then(|| first.clone())
}
