//! Unified diffs, as `git diff` and `diff -u` write them, applied like `patch -p1` without fuzz.
//!
//! A [`Patch`] is a list of changes, one for each file. [`Files`] holds the files that some patches
//! name, in memory: a failure leaves nothing half done, and a user's checkout is never written to.
//! A hunk may have moved, but each of its lines must match. A patch counts as applied already if
//! its reverse fits better than it does.

mod apply;
mod change;
mod error;
mod parse;
mod patch_file;
#[cfg(test)]
mod tests;

#[cfg(any(fuzzing, test))]
pub use apply::File;
pub use apply::Files;
pub use error::PatchError;
pub use patch_file::Patch;
