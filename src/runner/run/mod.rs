//! Running a program against a tree, and watching what it loads.

pub mod comgr_cache;
mod harness;
pub mod home;
mod isolate;
mod leaks;
pub mod shell;
pub mod watch;

pub use harness::{Harness, Options};
