//! The doors to the operating system: files, the environment, child processes and the network.

pub mod environment;
pub mod files;
pub mod foreground;
pub mod http;
pub mod parallel;
pub mod paths;
pub mod process;
pub mod scratch;
