//! One package, unpacked into a folder of its own.

use std::path::PathBuf;

use crate::format::listing::Origin;

pub struct Unpacked {
    pub root: PathBuf,
    pub origin: Origin,
    /// Absolute folders that stand for the package's root in its text files.
    pub old_roots: Vec<PathBuf>,
}
