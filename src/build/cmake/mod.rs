//! Configuring, building and installing one component with CMake and Ninja.

mod audit;
mod build;
mod check;
mod commands;
pub mod driver;
mod jobs;
mod launcher;
mod mirror;
mod script;
mod step;
mod workspace;

pub use build::{Build, Fault};
pub use commands::{Commands, INSTALL_PREFIX};
pub use jobs::{Budget, cancelled};
pub use launcher::Launcher;
pub use workspace::Workspace;
