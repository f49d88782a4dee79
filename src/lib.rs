//! Stage ROCm components into one prefix and prove that it is hermetic.
//!
//! The product is the `stage` command, whose flags and JSON are the stable interface. This library
//! has none of its own.

// Each folder uses itself and those after it.
mod cli;

mod triage;

mod build;

mod runner;

mod ship;

mod inspect;

mod cmake;

mod model;

mod report;

mod fetch;

mod store;

mod format;

mod sys;

// Also under test, so that it is compiled on every change.
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;

#[doc(hidden)]
pub use cli::main as cli_main;
