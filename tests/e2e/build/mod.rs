//! `build`, `plan` and `cache`.

mod ccache;
mod cmake;
mod failures;
mod faults;
mod fixtures;
mod folder;
mod hermetic;
mod keys;
mod onto;
mod other_machine;
mod packages;
mod prefix;
mod provenance;
mod random_edits;
mod real_stacks;
mod recipes;
mod remote;
mod schedule;
mod script;
mod shell;
mod sources;
mod trace;
mod web;
