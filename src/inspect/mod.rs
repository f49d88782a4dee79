//! Judging and repairing a tree, without running anything in it.

pub mod fix;
pub mod verify;
