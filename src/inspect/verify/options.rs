//! What to check, and what kind of tree it is.

use std::path::PathBuf;

use foldhash::HashMap;

use super::manylinux::{self, Manylinux};
use crate::format::pattern::Pattern;
use crate::model::elf::Soname;
use crate::model::manifest::Policy;
use crate::report::RuleId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Profile {
    /// A tree that must work in any folder of any machine
    #[default]
    Movable,
    /// A Python wheel, held to its manylinux tag
    Wheel,
    /// A root or a prefix that stays where it is installed
    System,
}

impl Profile {
    /// The rules that do not concern such a tree.
    fn skipped(self) -> &'static [RuleId] {
        match self {
            Self::Movable => &[],
            Self::Wheel => &[RuleId::Lib64, RuleId::LinkerName, RuleId::CmakePackage],
            Self::System => &[RuleId::Lib64, RuleId::PathLeak],
        }
    }
}

/// What to check, beyond what the tree's own manifest says.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Laid over the manifest's policy.
    pub policy: Policy,
    /// Added to the libraries that may come from the host.
    pub also_allow: Vec<Pattern>,
    /// Empty means every rule of the profile.
    pub select: Vec<RuleId>,
    pub ignore: Vec<RuleId>,
    pub profile: Profile,
    pub tag: Option<Manylinux>,
    /// The store that the tree was built in, if not the default one.
    pub store: Option<PathBuf>,
    /// `Some` while the tree is being shipped: the user's file for each path that was added to it.
    pub originals: Option<HashMap<PathBuf, PathBuf>>,
    /// The libraries that `--drop` has taken out.
    pub dropped: Vec<Soname>,
    /// Every entry that it has taken out.
    pub dropped_paths: Vec<PathBuf>,
}

impl Options {
    /// The policy in force for a tree whose manifest states `policy`.
    pub fn policy_over(&self, mut policy: Policy) -> Policy {
        policy.overlay(self.policy.clone());
        let by_tag = self.tag.iter().flat_map(Manylinux::libraries);
        let mut more: Vec<Pattern> = self.also_allow.iter().chain(by_tag).cloned().collect();
        if self.profile == Profile::Wheel {
            more.extend_from_slice(manylinux::other_back_ends());
        }
        if !more.is_empty() {
            policy.allow(more);
        }
        policy
    }

    pub fn runs(&self, rule: RuleId) -> bool {
        let is_selected = match self.select.is_empty() {
            true => !self.profile.skipped().contains(&rule),
            // Any selection would pass on a tree with nothing to check.
            false => self.select.contains(&rule) || rule == RuleId::NothingChecked,
        };
        is_selected && !self.ignore.contains(&rule)
    }
}

/// The words of help lines that depend on where a tree came from.
#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub profile: Profile,
    /// Whether `stage build` made the tree.
    pub has_stack: bool,
}

impl Advice {
    /// Where something that is missing should be added.
    pub fn place(self) -> &'static str {
        match self.profile {
            Profile::Wheel => "the wheel",
            _ if self.has_stack => "the stack",
            _ => "the prefix",
        }
    }

    pub fn add_component(self, component: &str) -> String {
        format!("add the {component} component to {}", self.place())
    }
}
