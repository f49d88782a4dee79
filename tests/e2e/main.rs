//! End-to-end tests: the real `stage` binary, on files that real tools have made.

mod runner;
mod build;
mod inspect;
mod ship;
mod support;
