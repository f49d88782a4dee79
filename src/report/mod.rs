//! Findings, test results and bundles, and the forms in which people and machines read them.

pub mod baseline;
pub mod bundle;
pub mod cause;
pub mod checks;
mod finding;
mod github;
mod json;
pub mod junit;
mod markdown;
mod rule;
mod sarif;
pub mod secrets;
mod secrets_in_text;
pub mod stacks;
mod text;
mod topic;
mod unescaped;
pub mod verdict;

pub use finding::{Evidence, Finding, FixOffer, Help, Severity, count, fails, summary};
pub use github::github;
pub use json::{json, lossy};
pub use markdown::{markdown, markdown_text};
pub use rule::RuleId;
pub use sarif::sarif;
pub use text::{Palette, brief, text};
pub use topic::{Topic, TopicId};
