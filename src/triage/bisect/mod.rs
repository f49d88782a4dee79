//! `stage bisect`: which change between two trees makes a command fail.
//!
//! | Step | File | Narrows down to |
//! |---|---|---|
//! | Try the first and last tree, then halve the series | `trees.rs` | two neighbours |
//! | Group what differs between them | `difference.rs` | units: components, or else libraries |
//! | Try mixes that have some units of the bad tree | `search.rs` | each smallest set that fails |
//! | Build such a set at the commits that `git bisect` asks for | `commits.rs`, `sources.rs` | a commit |
//!
//! A tree or a mix is a list of files in memory (`files.rs`). Each is tried in one folder in the
//! store (`folder.rs`), which holds copies, so the command cannot reach the user's trees through it.
//! A file that leads back to them by an absolute path is never blamed (`reach.rs`).
//! `trial.rs` runs the command there and tells a failure from a mix that does not load. Verdicts go
//! into a journal (`journal.rs`). The search is deterministic, so it resumes by starting again.

mod commits;
mod difference;
mod files;
mod folder;
mod journal;
mod reach;
mod result;
mod search;
mod sources;
mod trees;
mod trial;

pub use result::{Bisected, Cause};
pub use trees::bisect;
pub use trial::Check;
