//! Running a program against a tree, and watching what it loads.
//!
//! A [`Harness`] gives a command the environment that puts the tree first and takes the host's ROCm
//! away. The [`Watch`] then sees what really happens: `LD_AUDIT` puts `../c/audit.c` into the command
//! and its children, and each appends its loads from outside the tree to one log (`load_log.rs`).
//! When the command has ended, `leaks.rs` turns loads from the host's ROCm into findings, and says
//! which programs could not be watched. The same library saves the stacks of a process that
//! crashes or hangs (`stacks/`).
//!
//! `smoke` and `test` start their children through the same harness. `home.rs` keeps the embedded
//! helpers on disk, `comgr_cache.rs` keeps one tree's compiles from serving another, and `shell.rs`
//! writes the environment for `stage env`.

pub mod comgr_cache;
mod command;
mod harness;
pub mod home;
mod leaks;
pub mod load_log;
pub mod shell;
mod stacks;
mod watch;

pub use command::{Ran, Settings, run};
pub use harness::{Harness, Options, dump_changes};
pub use watch::Watch;
