//! Using a tree: its environment, programs watched as they load, and the smoke test.

pub mod comgr_cache;
mod harness;
mod home;
mod host_rocm;
mod isolate;
mod leaks;
pub mod shell;
pub mod smoke;
mod staged;
pub mod variables;
mod watch;

pub use harness::{Harness, Options};
pub use host_rocm::HostRocm;
pub use staged::Staged;
