//! One file for each rule: its name, its explanation and its check.

mod cmake_package;
mod device_libs;
mod dlopen;
mod exec_stack;
mod glibc;
mod gpu_target;
mod helper_tool;
mod host_library;
mod host_rocm;
pub mod lib64;
pub mod linker_name;
mod malformed;
mod manifest;
mod mixed_versions;
mod path_leak;
mod runpath;
pub mod soname_link;
mod symbol;
mod symlink;
mod unresolved;

use super::Rule;
use crate::format::report::Topic;

/// Reports follow this order, so causes come before what follows from them.
pub const RULES: &[Rule] = &[
    malformed::RULE,
    symlink::RULE,
    soname_link::RULE,
    lib64::RULE,
    runpath::RULE,
    dlopen::RULE,
    host_rocm::RULE,
    host_library::RULE,
    unresolved::RULE,
    helper_tool::RULE,
    linker_name::RULE,
    device_libs::RULE,
    glibc::RULE,
    symbol::RULE,
    mixed_versions::RULE,
    exec_stack::RULE,
    gpu_target::RULE,
    path_leak::RULE,
    cmake_package::RULE,
    manifest::RULE,
];

/// Every name that a finding of `verify` can carry.
pub fn topics() -> Vec<Topic> {
    RULES.iter().map(|rule| rule.topic).chain([super::fold::UNUSED_EXCEPTION]).collect()
}

/// What every rule uses.
mod prelude {
    pub use crate::format::report::Severity::{Error, Warning};
    pub use crate::format::report::{Finding, RuleId, Topic};
    pub use crate::inspect::verify::Rule;
    pub use crate::inspect::verify::fold::{Cause, Draft};
    pub use crate::inspect::verify::model::Model;
    pub use crate::sys::paths::{self, show};
}
