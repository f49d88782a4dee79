//! Using a tree: its environment, programs watched as they load, and the smoke test.

pub mod comgr_cache;
mod home;
mod host_rocm;
mod isolate;
mod leaks;
mod session;
pub mod shell;
pub mod smoke;
mod staged;
pub mod variables;
mod watch;

pub use host_rocm::HostRocm;
pub use session::{Options, Session};
pub use staged::Staged;
