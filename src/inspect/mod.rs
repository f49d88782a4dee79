//! Checking, comparing and repairing trees, without running anything in them.

pub mod diff;
pub mod fix;
pub mod kernels;
pub mod verify;
