//! What a finding is filed under: a rule of `verify`, a check of `doctor` or a step of `smoke`.

use std::fmt;

use serde::Serialize;

use super::rule::RuleId;

/// Only the rules are listed in one place, since users' files name them. A check or a step states
/// its name in its own file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&str")]
pub enum TopicId {
    /// `doctor`, `run` and `smoke` also use a rule where they see the fault that it finds.
    Rule(RuleId),
    UnusedException,
    Check(&'static str),
    /// On a virtual GPU, `run` and `test` share some steps with `smoke`.
    Step(&'static str),
}

impl TopicId {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rule(rule) => rule.name(),
            Self::UnusedException => "unused-exception",
            Self::Check(name) | Self::Step(name) => name,
        }
    }

    /// The rule by which a finding is selected or excepted, if it can be.
    pub fn rule(self) -> Option<RuleId> {
        match self {
            Self::Rule(rule) => Some(rule),
            _ => None,
        }
    }
}

impl From<RuleId> for TopicId {
    fn from(rule: RuleId) -> Self {
        Self::Rule(rule)
    }
}

impl From<TopicId> for &str {
    fn from(id: TopicId) -> Self {
        id.name()
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a rule or check is called and why it exists. `stage explain` and the manual both print it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Topic {
    #[serde(rename = "name")]
    pub id: TopicId,
    /// One line.
    pub finds: &'static str,
    /// Paragraphs of Markdown.
    pub why: &'static str,
    pub fix: &'static str,
}

impl Topic {
    pub fn explain(&self) -> String {
        let Self { id, finds, why, fix } = self;
        format!("## {id}\n\nFinds {finds}.\n\n{why}\n\n**Fix:** {fix}\n")
    }

    /// The fix as a finding's help line.
    pub fn help(&self) -> &'static str {
        self.fix.trim_end_matches('.')
    }
}
