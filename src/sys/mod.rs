//! The operating system: files, the environment, child processes and the network.

pub mod attributes;
pub mod bubblewrap;
pub mod environment;
mod error;
pub mod files;
pub mod follow;
pub mod foreground;
mod group;
pub mod http;
pub mod log;
pub mod mounts;
pub mod parallel;
pub mod paths;
pub mod process;
pub mod progress;
pub mod scratch;
pub mod script;
pub mod swap;
pub mod trace;
pub mod walk;

pub use error::{Blame, Error, Result};
pub use group::grouped;
