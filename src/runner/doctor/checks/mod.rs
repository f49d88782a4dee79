//! One file for each check: its name, its explanation and its code.

mod build_tools;
mod comgr_cache;
mod disk;
mod environment;
mod glibc;
mod gpu_access;
mod gpu_driver;
mod gpu_target;
mod host_rocm;
mod kernel;
mod system_libs;

use super::machine::Machine;
use crate::report::{Finding, Topic};

pub struct Check {
    pub topic: Topic,
    pub run: fn(&Machine<'_>) -> Outcome,
}

/// What a check saw, in one line, and what is wrong with that. A check that does not apply has no line.
pub type Outcome = (String, Vec<Finding>);

pub const CHECKS: &[Check] = &[
    gpu_driver::CHECK,
    gpu_access::CHECK,
    gpu_target::CHECK,
    host_rocm::CHECK,
    environment::CHECK,
    comgr_cache::CHECK,
    glibc::CHECK,
    system_libs::CHECK,
    build_tools::CHECK,
    disk::CHECK,
    kernel::CHECK,
];

/// What every check uses.
mod prelude {
    pub use super::{Check, Outcome};
    pub use crate::format::prose::{plural, some_of};
    pub use crate::report::Severity::{Error, Note, Warning};
    pub use crate::report::{Finding, Topic};
    pub use crate::runner::doctor::machine::Machine;
    pub use crate::sys::paths::{self, show};
}
