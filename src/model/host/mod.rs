//! A machine as data: this one, one under a sysroot, or one saved on a runner.

pub mod device;
pub mod glibc;
mod hardware;
pub mod kfd;
mod machine;
mod saved;
pub mod system;
mod view;

pub use glibc::Glibc;
pub use hardware::{Card, Hardware, HardwareSource};
pub use machine::Host;
pub use saved::Saved;
pub use view::{NamedTree, View};
