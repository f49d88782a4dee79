//! What a rule consists of.

use super::merge::Draft;
use super::model::Model;
use crate::report::Topic;

pub struct Rule {
    pub topic: Topic,
    pub check: fn(&Model<'_>) -> Vec<Draft>,
}
