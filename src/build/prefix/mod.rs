//! Merging trees into a prefix, and putting it in place all at once.

mod claim;
mod merge;
mod write;

pub use claim::{
    Added, check_replaceable, edited_files, has_manifest, place_for_rejected, rejected_trees,
    set_aside,
};
pub use merge::{Part, merge, move_into};
pub use write::{retain, select, write_successor, write_tree};
