//! End-to-end tests: the real `stage` binary, on files that real tools have made.

mod against;
mod build;
mod diff;
mod diff_loader;
mod formats;
mod inputs;
mod inspect;
mod kernels;
mod manual;
mod packages_by_name;
mod runner;
mod ship;
mod support;
mod triage;
