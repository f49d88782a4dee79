//! `build`, `plan` and `cache`.

mod cmake;
mod failures;
mod faults;
mod fixtures;
mod hermetic;
mod incremental;
mod onto;
mod other_machine;
mod packages;
mod prefix;
mod random_edits;
mod real_stacks;
mod recipes;
mod remote;
mod reuse;
mod schedule;
mod shell;
mod sources;
mod watch;
mod web;
