//! Planning and making the repairs of `build` and `fix`. Each repair is in the file of its rule.

mod apply;
mod trial;

pub use super::verify::repair::{Change, Settings};
pub use apply::{Patchelf, apply, apply_recorded, fix};
pub use trial::plan;

/// Of the code and the data that choose the repairs. What was repaired under another is repaired anew.
pub const RULES_HASH: &str = env!("REPAIRS_HASH");
