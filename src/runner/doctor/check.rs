//! What a check consists of.

use super::machine::Machine;
use crate::report::{Finding, Topic};

pub struct Check {
    pub topic: Topic,
    pub run: fn(&Machine<'_>) -> Outcome,
}

/// What a check saw, in one line, and what is wrong with that. A check that does not apply has no line.
pub type Outcome = (String, Vec<Finding>);
