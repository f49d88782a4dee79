//! Stage ROCm components into one prefix and prove that it is hermetic.
//!
//! The product is the `stage` command, whose flags and JSON are the stable interface. The library
//! offers the inspector alone:
//!
//! ```no_run
//! for finding in rocm_stage::verify("staging")? {
//!     println!("{}: {}", finding.rule, finding.message);
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

// Each folder uses itself and those after it.
mod cli;

mod build;

mod runner;

mod ship;

mod inspect;

mod testing;

mod model;

mod format;

mod sys;

// Also under test, so that it is compiled on every change.
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;

#[doc(hidden)]
pub use cli::main as cli_main;
pub use format::report::{Finding, Severity};

/// Runs every rule on the folder `prefix`, as `stage verify` does. Findings come worst first.
///
/// # Errors
///
/// If `prefix` is not a folder that can be read. What is wrong with the tree is never an error.
pub fn verify(prefix: impl AsRef<std::path::Path>) -> std::io::Result<Vec<Finding>> {
    let (host, options) = (model::host::Host::new(None)?, inspect::verify::Options::default());
    Ok(inspect::verify::verify(prefix.as_ref(), &host, &options)?)
}
