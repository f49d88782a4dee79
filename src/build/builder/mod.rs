//! Configuring, building and installing one component with CMake and Ninja, or with its script.
//!
//! A build starts in an empty folder, and every step runs once, to its end. Nothing is deduced about
//! a used folder. Speed comes from ccache (`compile.rs`), or from `--incremental`, whose result is
//! marked and kept apart. docs/reference/keys.md explains when a stored result counts.
//!
//! A script is one step in place of CMake's three. `script.rs` has what only it needs; the folder,
//! the environment, the trace and the way a step is run and judged are the same.

pub mod audit;
mod build;
mod check;
mod check_evidence;
mod commands;
pub mod compile;
mod compilers;
mod failure;
mod folder;
pub mod git_describe;
mod isolation;
mod jobs;
mod launcher;
mod mirror;
mod script;
mod sequence;
mod step;
mod workspace;

pub use build::{Build, Surroundings};
pub use commands::Commands;
pub use failure::Fault;
pub use isolation::Isolation;
pub use jobs::{Budget, cancelled};
pub use launcher::Launcher;
pub use mirror::{copy_checked, differences};
pub use workspace::Workspace;
