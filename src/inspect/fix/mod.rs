//! Planning and making the repairs of `build` and `fix`. Each repair is in the file of its rule.
//!
//! The repairs first change a tree in memory, in a fixed order, which gives a list of [`Change`]s.
//! `trial.rs` then starts every program and library in the loader model, before those changes and
//! after. A change that makes a load end worse is withheld, and the plan is made again without it.
//! A dry run ends there.
//!
//! `apply.rs` makes the changes in a hard-linked copy, which replaces the tree in one rename. Where
//! that cannot be done, it replaces one whole file at a time, and the manifest lists the files so
//! that the next run can finish a killed one's work.

mod apply;
mod trial;

pub use super::verify::repair::{Change, Settings};
pub use apply::{Patchelf, apply, apply_recorded, fix};
pub use trial::plan;

/// Of the code and the data that choose the repairs. What was repaired under another is repaired anew.
pub const RULES_HASH: &str = env!("REPAIRS_HASH");
