//! What every test uses: a sandbox, commands to run in it, and costly fixtures that are made once.

mod command;
mod fixtures;
mod sandbox;
mod server;
mod trees;

pub use command::{Cmd, Ran};
pub use fixtures::*;
pub use sandbox::Sandbox;
pub use server::{Daemon, Relay, Verdict, free_port};
pub use trees::*;
