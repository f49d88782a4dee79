//! Configuring, building and installing one component with CMake and Ninja.

mod audit;
mod build;
mod check;
mod commands;
pub mod driver;
mod failure;
mod isolation;
mod jobs;
mod launcher;
mod reuse;
mod script;
mod sequence;
mod step;
mod workspace;

pub use build::Build;
pub use commands::Commands;
pub use failure::Fault;
pub use isolation::Isolation;
pub use jobs::{Budget, cancelled};
pub use launcher::Launcher;
pub use reuse::differences;
pub use workspace::Workspace;
