//! The inspector: scan once, resolve once, then let each rule read the result.

mod faults;
mod fold;
mod model;
pub mod package_files;
pub mod resolve;
pub mod rules;
pub mod settings;
pub mod survey;

use std::path::Path;

use crate::format::report::{Finding, RuleId, Topic};
use crate::model::host::Host;
use crate::model::manifest::{Manifest, Policy};
use crate::model::tree::Tree;
use crate::sys::Result;
use fold::Draft;
use model::Model;
pub use rules::RULES;

pub struct Rule {
    pub id: RuleId,
    pub topic: Topic,
    check: fn(&Model<'_>) -> Vec<Draft>,
}

/// What to check, beyond what the tree's own manifest says.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Laid over the manifest's policy.
    pub policy: Policy,
    /// Added to the libraries that may come from the host.
    pub also_allow: Vec<crate::format::pattern::Pattern>,
    /// Empty means every rule.
    pub select: Vec<RuleId>,
    pub ignore: Vec<RuleId>,
}

impl Options {
    /// The policy in force for a tree whose manifest states `policy`.
    pub fn policy_over(&self, mut policy: Policy) -> Policy {
        policy.overlay(self.policy.clone());
        if !self.also_allow.is_empty() {
            policy.allow(self.also_allow.iter().cloned());
        }
        policy
    }
    pub fn rules(&self) -> impl Iterator<Item = &'static Rule> {
        RULES.iter().filter(|rule| {
            (self.select.is_empty() || self.select.contains(&rule.id))
                && !self.ignore.contains(&rule.id)
        })
    }
}

/// Runs the rules on the folder `prefix`, as `host` would load it. Nothing in it is run or changed.
pub fn verify(prefix: &Path, host: &Host, options: &Options) -> Result<Vec<Finding>> {
    Ok(verify_tree(&Tree::scan(prefix, host.glibc.arch)?, host, options))
}

pub fn verify_tree(tree: &Tree, host: &Host, options: &Options) -> Vec<Finding> {
    let manifest = Manifest::read(&tree.root);
    let policy = options.policy_over(match &manifest {
        Ok(Some(manifest)) => manifest.policy.clone(),
        _ => Policy::default(),
    });
    let model = Model::new(tree, host, &policy, manifest);
    let drafts = options.rules().flat_map(|rule| (rule.check)(&model)).collect();
    let ran: Vec<&str> = options.rules().map(|rule| rule.topic.name).collect();
    fold::fold(drafts, &policy.exceptions, &ran)
}
