//! Using a build folder again, with the same result as in an empty one.
//!
//! Ninja knows the inputs that a project declares. The watch knows the real ones. After Ninja has
//! run, each job whose real inputs changed must have run too. If one has not, its outputs are
//! removed, so that Ninja runs it. Configure always runs in an empty folder, into which the outputs
//! of the jobs that remain are then moved.

mod aside;
mod depfile;
mod folder;
mod history;
mod job;
mod mirror;
mod names;
mod resolve;
mod survey;
#[cfg(test)]
mod tests;
mod trace;

pub use aside::bring_back;
pub use folder::{Folder, Setup};
pub use history::Unsafe;
pub use mirror::{Mirror, differences};
pub use trace::Trace;
