//! Which folders of a prefix hold its libraries.

use std::path::{Path, PathBuf};

use crate::model::elf::Arch;
use crate::sys::paths;

/// Whether programs outside the tree are meant to load libraries from this folder.
pub fn is_public_folder(folder: &Path) -> bool {
    let folder = folder.to_str().unwrap_or("?");
    let folder = folder.strip_prefix("usr/").unwrap_or(folder);
    let is_multiarch = |name: &str| name.ends_with("-linux-gnu") && !name.contains('/');
    matches!(folder, "" | "lib" | "lib64") || folder.strip_prefix("lib/").is_some_and(is_multiarch)
}

/// The `lib64` or multiarch folder that holds `path`, and the `lib` that should.
///
/// Only the prefix's own count. Compilers and Python packages keep such names deeper down.
pub fn misplaced_folder(path: &Path, arch: Arch) -> Option<(PathBuf, PathBuf)> {
    let whole = paths::bytes(path);
    let rest = whole.strip_prefix(b"usr/").unwrap_or(whole);
    let inside = rest.strip_prefix(b"lib64").or_else(|| {
        rest.strip_prefix(b"lib/")?
            .strip_prefix(arch.name().as_bytes())?
            .strip_prefix(b"-linux-gnu")
    })?;
    (inside.is_empty() || inside[0] == b'/').then(|| {
        let base = paths::from_bytes(&whole[..whole.len() - rest.len()]);
        (paths::from_bytes(&whole[..whole.len() - inside.len()]).into(), base.join("lib"))
    })
}
