//! From a stack of recipes to a verified tree.

pub mod cmake;
pub mod onto;
pub mod pipeline;
pub mod prefix;
pub mod reads;
pub mod recipe;
pub mod source;
pub mod store;
