//! Making the repairs of `build` and `fix`. They are planned in `verify/repair.rs`, and each is in
//! the file of its rule. A dry run ends with the plan.
//!
//! `apply.rs` carries a plan out in an order that a kill may cut short anywhere:
//!
//! 1. `edit.rs` makes the edited copy of each file, beside it.
//! 2. `record.rs` makes the manifest describe the outcome, for the files that it vouched for.
//! 3. The copies take their places, and then entries are moved, removed and linked.
//!
//! The next run plans what is left, and so comes to the tree that the manifest describes. For a
//! user's tree, `run.rs` does all that in a hard-linked copy, which replaces the tree in one rename.

mod apply;
mod edit;
mod record;
mod run;

pub use super::verify::repair::trial::plan;
pub use super::verify::repair::{Change, Settings};
pub use apply::{apply, apply_recorded};
pub use edit::Patchelf;
pub use run::fix;

/// Of the code and the data that choose the repairs. What was repaired under another is repaired anew.
pub const RULES_HASH: &str = env!("REPAIRS_HASH");
