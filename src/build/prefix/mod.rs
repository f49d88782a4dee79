//! Merging trees into a prefix, and putting it in place all at once.

mod claim;
mod merge;
mod write;

pub use claim::{check_replaceable, is_ours};
pub use merge::{Part, merge, move_into};
pub use write::{retain, select, write_tree};
