//! One file for each check: its name, its explanation and its code.

mod build_tools;
mod comgr_cache;
mod disk;
mod environment;
mod glibc;
mod gpu_access;
mod gpu_driver;
mod gpu_target;
mod host_needs;
mod host_rocm;
mod kernel;
mod prelude;
mod system_libs;

use super::check::Check;

pub const CHECKS: &[Check] = &[
    gpu_driver::CHECK,
    gpu_access::CHECK,
    gpu_target::CHECK,
    host_needs::CHECK,
    host_rocm::CHECK,
    environment::CHECK,
    comgr_cache::CHECK,
    glibc::CHECK,
    system_libs::CHECK,
    build_tools::CHECK,
    disk::CHECK,
    kernel::CHECK,
];
