//! `--add` and `--drop`: the tree that ships is the user's, with things laid over it and left out.
//!
//! 1. `addition.rs` reads `PATH[:DEST]`.
//! 2. `piece.rs` copies each addition to a scratch folder of its own, laid out as in the tree, and
//!    repairs it there as a build repairs a component. `wheel.rs` says where a wheel's files go,
//!    and `search_lists.rs` where the folders of a RUNPATH have gone.
//! 3. `edited.rs` lays the pieces over the scanned tree and drops files, both in memory, and
//!    `record.rs` writes a manifest in which each piece is a component. `swaps.rs` refuses a
//!    file that would get another library in place of its own.
//!
//! All that follows sees one more tree with a manifest. The user's files are only ever read: even a
//! hard link to one would change its link count and its change time.

mod addition;
mod edited;
mod piece;
mod record;
mod search_lists;
mod swaps;
mod wheel;

pub use addition::Addition;
pub use edited::{Added, Edited, Edits};
