//! A model of glibc's ld.so: what it would load, and why. It runs nothing.
//!
//! A [`Process`] starts from one file and asks for each needed library, breadth first. Each request
//! is a [`Load`], which keeps the places that were tried and ends in a [`Mapped`] file, a miss, or a
//! file at which ld.so gives up. A name that is loaded already is not searched for, and a name with a
//! slash is opened as it is. For any other, the [`Loader`] tries these in order:
//!
//! 1. the DT_RPATH of the file that asks and of those that loaded it, unless it has a DT_RUNPATH;
//! 2. `LD_LIBRARY_PATH`;
//! 3. its own DT_RUNPATH, which is not inherited;
//! 4. `ld.so.cache`;
//! 5. the default folders.
//!
//! The loader sees files only through a `View` of a host, so the same code answers for this machine,
//! a sysroot or a saved runner. It remembers its answers, and all processes of a tree share one.
//! `tokens.rs` expands `$ORIGIN` and its like, and `binding.rs` checks symbols once the files are found.

mod binding;
mod cache;
mod load;
mod process;
mod search;
pub mod tokens;

pub use binding::Providers;
pub use cache::Cache;
pub use load::{Load, Mapped, Outcome, Request, Step};
pub use process::{Process, Start};
pub use search::Loader;
