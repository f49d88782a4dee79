//! A machine as data: this one, one under a sysroot, or one saved on a runner.

pub mod device;
pub mod glibc;
pub mod kfd;
mod machine;
mod saved;
pub mod system;
mod view;

pub use glibc::Glibc;
pub use machine::Host;
pub use saved::Saved;
pub use view::View;
