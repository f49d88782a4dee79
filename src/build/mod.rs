//! From a stack of recipes to a verified tree.

pub mod builder;
pub mod onto;
pub mod patch;
pub mod pipeline;
pub mod prefix;
pub mod reads;
pub mod recipe;
pub mod source;
