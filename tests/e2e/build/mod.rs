//! `build`, `plan` and `cache`.

mod cmake;
mod failures;
mod faults;
mod fixtures;
mod hermetic;
mod incremental;
mod other_machine;
mod packages;
mod prefix;
mod real_stacks;
mod recipes;
mod remote;
mod schedule;
mod sources;
mod web;
