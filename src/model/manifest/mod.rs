//! The record of what `stage build` put into a prefix. It holds no time, and not the prefix's path.

mod file;
mod policy;

pub use crate::format::listing::MANIFEST as PATH;
pub use file::{AppliedPatch, Component, INSTALL_PREFIX, Manifest};
pub use policy::{Exception, Policy, check_exceptions};
