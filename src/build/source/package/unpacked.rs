//! One package, unpacked into a folder of its own.

use std::path::{Path, PathBuf};

use super::release_folder;
use crate::build::prefix;
use crate::format::listing::Origin;
use crate::sys::paths::show;
use crate::sys::{Error, Result};

pub struct Unpacked {
    pub root: PathBuf,
    pub origin: Origin,
    /// Absolute folders that stand for the package's root in its text files.
    pub old_roots: Vec<PathBuf>,
}

/// Moves packages into the one folder `tree`. Returns their origins and their old roots.
///
/// `on_clash` makes the error for two packages that hold different things at one path.
pub fn merge(
    packages: Vec<Unpacked>,
    tree: &Path,
    on_clash: fn(String) -> Error,
) -> Result<(Vec<Origin>, Vec<PathBuf>)> {
    release_folder::check_single(packages.iter().flat_map(|package| &package.old_roots))?;
    let (mut origins, mut old_roots) = (Vec::new(), Vec::new());
    for Unpacked { root, origin, old_roots: own } in packages {
        if let Some(clash) = prefix::move_into(&root, tree)? {
            let (name, path) = (&origin.name, show(clash.strip_prefix(tree).unwrap_or(&clash)));
            let cause = format!("{name} and an earlier package hold different things at {path}");
            return Err(on_clash(cause));
        }
        origins.push(origin);
        old_roots.extend(own);
    }
    // Repairs take the first that fits, so a folder comes before the one that holds it.
    old_roots.sort_by(|a, b| b.cmp(a));
    old_roots.dedup();
    Ok((origins, old_roots))
}
