//! What a rule consists of.

use super::merge::Draft;
use super::model::Model;
use crate::report::{RuleId, Topic};

pub struct Rule {
    pub id: RuleId,
    pub topic: Topic,
    pub check: fn(&Model<'_>) -> Vec<Draft>,
}
