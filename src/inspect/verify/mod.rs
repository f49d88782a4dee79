//! `stage verify`: scan once, resolve once, then let each rule read the result. It runs nothing.
//!
//! 1. `subject.rs` chooses the profile and the host for an input, and the folder is scanned into a `Tree`.
//! 2. `model.rs` holds what the rules read, each part worked out on first use. The chief parts are
//!    every way in which the tree's files get loaded (`survey.rs`), and the loads that go wrong,
//!    each traced to its cause (`faults.rs`). `references/` follows CMake packages and headers.
//! 3. Each file of `rules/` returns drafts: findings about one file each, with their causes.
//! 4. `verdict.rs` drops the drafts that an exception covers.
//! 5. `merge.rs` makes one finding of each cause. Drafts of one rule with the same cause are joined,
//!    and one that is only a symptom of what another rule reports is folded into that finding.
//!
//! `against.rs` runs the same steps on a wheel, folder or file, with another tree as the host's ROCm.
//!
//! A rule's repair stands beside its check and works on a plan in memory (`repair.rs`), which
//! `fix` carries out.

pub mod against;
mod bring;
mod faults;
pub mod manylinux;
mod merge;
mod model;
mod options;
mod other_rocm;
pub mod package_files;
mod plugins;
pub mod references;
pub mod repair;
pub mod resolve;
mod rule;
pub mod rules;
pub mod settings;
pub mod subject;
pub mod survey;
pub mod verdict;

pub use options::{Options, Profile};
pub use rules::nothing_checked::{unread_in_tree, unread_on_host};
pub use verdict::{verify, verify_tree};
