//! Folders, git repositories, archives and packages, turned into files with a known hash.
//!
//! A name that can move, such as a branch or a package, is resolved once and pinned in the
//! [`LockFile`]. What is pinned is fetched once and kept in the store under its hash, so a second
//! build needs no network. git, apt and micromamba are the user's own, with their credentials.

pub mod apt;
pub mod channel;
mod checkout;
mod download;
mod error;
mod fetcher;
pub mod git;
mod index;
mod location;
pub mod lock;
pub mod resolve;
mod tool;

pub use error::FetchError;
pub use fetcher::{Checkout, Fetcher, Network};
pub use index::{Index, Purpose};
pub use location::{Location, Place, check_url, pinned, public_name};
pub use lock::{LockFile, Pin, Solution};
