//! Finding the cause of a failure, by building and running alike.

pub mod bisect;
pub mod replay;
