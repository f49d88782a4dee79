//! Merging trees into a prefix, and putting it in place all at once.

mod swap;

pub use swap::Replacement;
