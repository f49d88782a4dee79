//! One file for each rule: its name, its explanation, its check and its repair.

mod cmake_package;
mod compiler;
mod device_libs;
mod dlopen;
mod exec_stack;
mod glibc;
mod gpu_target;
mod header;
mod helper_tool;
mod host_library;
mod host_needs;
mod host_rocm;
mod interposed;
mod lib64;
mod linker_name;
mod malformed;
mod manifest;
mod mixed_versions;
pub mod nothing_checked;
mod path_leak;
mod prelude;
mod runpath;
mod script;
mod soname_link;
mod symbol;
mod symlink;
mod unresolved;

use super::options::Options;
use super::repair::Repair;
use super::rule::Rule;
use crate::report::Topic;

/// Reports follow this order, so causes come before what follows from them.
const RULES: &[Rule] = &[
    nothing_checked::RULE,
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
    compiler::RULE,
    glibc::RULE,
    symbol::RULE,
    interposed::RULE,
    mixed_versions::RULE,
    exec_stack::RULE,
    gpu_target::RULE,
    host_needs::RULE,
    path_leak::RULE,
    cmake_package::RULE,
    header::RULE,
    script::RULE,
    manifest::RULE,
];

/// In the order in which they are planned: each needs the tree as the earlier ones leave it.
pub const REPAIRS: &[Repair] = &[
    manifest::REPAIR,
    malformed::REPAIR,
    soname_link::REPAIR_COPIES,
    symlink::REPAIR,
    lib64::REPAIR,
    soname_link::REPAIR,
    linker_name::REPAIR,
    dlopen::REPAIR,
    runpath::REPAIR,
    exec_stack::REPAIR,
    lib64::REPAIR_DEPTH,
    path_leak::REPAIR,
    lib64::REPAIR_NAMES,
];

pub fn chosen(options: &Options) -> impl Iterator<Item = &'static Rule> {
    RULES.iter().filter(|rule| rule.topic.id.rule().is_some_and(|id| options.runs(id)))
}

/// Every name that a finding of `verify` can carry.
pub fn topics() -> Vec<Topic> {
    RULES.iter().map(|rule| rule.topic).chain([super::merge::UNUSED_EXCEPTION]).collect()
}
