//! Running a program against a tree, and watching what it loads.

pub mod comgr_cache;
mod command;
mod harness;
pub mod home;
mod leaks;
pub mod load_log;
pub mod shell;
pub mod watch;

pub use command::{Ran, run};
pub use harness::{Harness, Options, dump_changes};
pub use watch::Watch;
