//! What ld.so does with the old tree, and no longer with the new.
//!
//! `verify`'s survey loads each program and library of both trees in the loader model. Each process
//! of the new tree is then laid beside the same one of the old (`compare.rs`). A library or symbol
//! that only the new one lacks is a [`Break`]; what was wrong before is `verify`'s business.
//!
//! The trees are loaded in up to four ways, so that no way hides a break in another:
//!
//! - as at a program's start, and then with all that is opened at run time;
//! - by their own search lists, and with `LD_LIBRARY_PATH` set if the old tree relies on that.

mod breaks;
mod compare;
mod lenders;
mod survey;

pub use breaks::{Break, Lack, Loading};
pub use survey::compare;
