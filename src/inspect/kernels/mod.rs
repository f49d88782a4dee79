//! `stage kernels`, and the kernels' part of `stage diff`.
//!
//! [`list`] reads the kernels of a tree or of one file. [`compare_trees`], [`compare_groups`] and
//! [`compare_files`] find those that differ; `model/kernel/` decides what is the same code. All say
//! what they did not read.

mod change;
mod compare;
mod files;
mod listing;
mod pairing;
mod selection;
mod variant;

pub use change::{Effect, KernelChange};
pub use compare::{Comparison, Group, compare_files, compare_groups, compare_trees};
pub use files::{Files, Labelled, is_compiled_file};
pub use listing::{Listed, Listing, list};
pub use selection::{Order, Selection, shown_names};
pub use variant::Variant;
