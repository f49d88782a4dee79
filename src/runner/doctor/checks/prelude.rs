//! What every check uses.

pub use crate::format::prose::{plural, some_of};
pub use crate::report::Severity::{Error, Note, Warning};
pub use crate::report::{Finding, Topic, TopicId};
pub use crate::runner::doctor::check::{Check, Outcome};
pub use crate::runner::doctor::machine::Machine;
pub use crate::sys::paths::{self, show};
