//! Configuring, building and installing one component with CMake and Ninja.

mod audit;
mod build;
pub mod bundle;
mod check;
mod commands;
mod diagnosis;
pub mod driver;
mod jobs;
mod launcher;
mod mirror;
pub mod requirements;
mod script;
mod step;
mod surroundings;
mod toolchain;
mod workspace;

pub use build::{Build, Fault};
pub use commands::{Commands, INSTALL_PREFIX};
pub use jobs::Budget;
pub use launcher::Launcher;
pub use toolchain::Toolchain;
pub use workspace::Workspace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The project or its recipe is to blame.
    #[error("{}", .0.message)]
    Fault(Box<Fault>),
    #[error("stopped, since another component has failed")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
