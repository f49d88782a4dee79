//! Can this machine build a tree, or run one? Look once, then let each check read that.
//!
//! `machine.rs` is what was seen. Each file of `checks/` gives one line about it, and its findings.

mod check;
mod checks;
mod dialect;
mod examine;
mod facts;
mod machine;
mod needs;
mod record;
mod runtime;

pub use examine::{Checked, examine, topics};
pub use machine::Options;
pub use record::record;
