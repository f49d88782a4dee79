//! What each command prints, stream by stream, compared with the files beside this one.
//!
//! These tests need no root, no namespace and no download. After a deliberate change of output,
//! run `SNAPSHOTS=overwrite cargo test --test snapshots FILTER` and read the diff.

#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;

mod build;
mod case;
mod coverage;
mod diff;
mod doctor;
mod inspect;
mod run;
mod ship;
