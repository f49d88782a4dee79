//! The order of a build.
//!
//! All components start side by side (`schedule.rs`), and each goes through these steps:
//!
//! | Step | File | Gives |
//! |---|---|---|
//! | Fetch and hash its sources or packages, and wait for its needs | `component.rs` | its inputs |
//! | Hash the inputs | `key.rs` | its key |
//! | Look in the store, then in the remote cache | `lookup.rs`, `share.rs` | a raw entry |
//! | Else build it in an empty folder, or unpack it | `../builder/`, `unpack.rs` | a raw entry |
//! | Make it relocatable | `repair.rs` | a repaired entry |
//!
//! `obtain.rs` orders the last three. A **raw** entry is what the project installed or the packages
//! hold. It is what costs time, and what machines share. A **repaired** entry has had `stage fix` and
//! the recipe's `exclude` and `links`. It is what other components build against and what the tree
//! is made of. They are stored apart so that a new repair compiles nothing.
//!
//! When all are ready, `assemble.rs` merges their lists of files. `publish.rs` writes the tree
//! beside the prefix, verifies it, and swaps it in.

mod assemble;
mod build;
mod component;
mod context;
mod init;
mod key;
mod lookup;
mod obtain;
mod outcome;
mod packages_of_files;
mod plan;
mod publish;
mod repair;
mod request;
mod schedule;
mod share;
mod shell;
mod tools;
mod unpack;

pub use build::build;
pub use init::init_with_checkout;
pub use outcome::{Built, Checked, Publication, Status, bundle_of};
pub use plan::plan;
pub use request::Request;
pub use shell::shell;
pub use tools::Tools;
