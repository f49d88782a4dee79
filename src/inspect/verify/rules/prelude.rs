//! What every rule uses.

pub use crate::inspect::verify::merge::{Cause, Draft};
pub use crate::inspect::verify::model::Model;
pub use crate::inspect::verify::options::Profile;
pub use crate::inspect::verify::repair::{Action, Plan, Repair, Safety};
pub use crate::inspect::verify::rule::Rule;
pub use crate::report::Severity::{Error, Warning};
pub use crate::report::{Finding, Help, RuleId, Topic, TopicId};
pub use crate::sys::paths::{self, show};
