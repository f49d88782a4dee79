//! Which folders stage may replace.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};

use crate::model::manifest::{self, Manifest};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files, walk};

/// Logs and caches that a job leaves in a prefix do not make it someone else's.
const STRAYS_TOLERATED: usize = 1000;

pub fn is_ours(folder: &Path) -> bool {
    folder.join(manifest::PATH).is_file()
}

/// Kernels before 5.8 do not say; there the swap fails instead.
fn is_mount_point(folder: &Path) -> bool {
    let found = rustix::fs::statx(CWD, folder, AtFlags::empty(), StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// `prefix` must be absent, empty or made by stage, and hold none of `needed`.
pub fn check_replaceable(prefix: &Path, needed: &[(&str, &Path)]) -> Result<()> {
    let refuse =
        |cause: &str| Err(Error::new(format!("{} {cause}; choose another --prefix", show(prefix))));
    if let Some((what, _)) = needed.iter().find(|(_, path)| path.starts_with(prefix)) {
        return refuse(&format!("is replaced as a whole, and {what} is in it"));
    }
    let Some(metadata) = files::optional(fs_err::symlink_metadata(prefix))? else { return Ok(()) };
    if !metadata.is_dir() {
        return refuse("is not a folder");
    }
    if is_mount_point(prefix) {
        return refuse("is a mount point, which cannot be replaced as a folder inside it can");
    }
    if !is_ours(prefix) {
        return match fs_err::read_dir(prefix)?.next() {
            Some(_) => refuse("is not empty, and stage did not make it"),
            None => Ok(()),
        };
    }
    // A tree that was unpacked into /usr/local brings its manifest along.
    let found = walk::walk(prefix)?.len();
    let listed = || Manifest::read(prefix).ok().flatten().map(|manifest| manifest.files.len());
    match (found > STRAYS_TOLERATED).then(listed).flatten() {
        Some(listed) if found > 2 * listed + STRAYS_TOLERATED => {
            refuse("holds mostly files that stage did not put there")
        }
        _ => Ok(()),
    }
}
