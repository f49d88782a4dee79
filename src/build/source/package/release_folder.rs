//! The folder `core-X.Y`, in which AMD's packages keep each release below `/opt/rocm`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::build::prefix;
use crate::format::pattern::Pattern;
use crate::model::rocm::FACTS;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const ALTERNATIVES: &str = "/etc/alternatives";

/// Whether the last part of a path names one release.
fn is_release(path: &Path) -> bool {
    Pattern::any(&FACTS.install.release_folders, paths::name(path).as_ref())
}

/// Whether the last part of a path names a release, or a link to one.
pub fn leads_to_release(path: &Path) -> bool {
    is_release(path) || Pattern::any(&FACTS.install.release_links, paths::name(path).as_ref())
}

/// Fails if `paths` name several releases: their files would be mixed.
pub fn check_single<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let releases = paths.into_iter().filter(|path| is_release(path));
    let names: BTreeSet<String> = releases.map(|path| show(paths::name(path))).collect();
    if names.len() < 2 {
        return Ok(());
    }
    let names = Vec::from_iter(names).join(", ");
    Err(Error::new(format!("there are several ROCm releases: {names}"))
        .help("name the folder or the packages of one"))
}

/// Moves the release in the install `top`, if it has one, to `top` itself. Each of `old_roots`
/// stands for `top`, and gains the paths by which the release was reached from it.
pub fn move_to_top(top: &Path, old_roots: &mut Vec<PathBuf>) -> Result<()> {
    let (links, mut releases): (Vec<_>, Vec<_>) =
        files::list(top)?.into_iter().partition(|entry| entry.is_symlink());
    releases.retain(|entry| entry.is_dir() && is_release(entry));
    check_single(&releases)?;
    if let Some(release) = releases.first() {
        // The links that made the release look as if it were at the top.
        for link in links {
            if leads_to_release(&link)
                || fs_err::read_link(&link)?.starts_with(ALTERNATIVES)
                || release.join(paths::name(&link)).symlink_metadata().is_ok()
            {
                files::remove(&link)?;
            }
        }
        if let Some(clash) = prefix::move_into(release, top)? {
            let (name, path) = (paths::name(release), clash.strip_prefix(top).unwrap_or(&clash));
            let message =
                format!("{} and the folder above it both have {}", show(name), show(path));
            return Err(Error::new(message).help("name the folder or the packages of one release"));
        }
        files::remove(release)?;
    }

    // `top` may also be a release itself, or a copy of one.
    let known = releases.iter().chain(old_roots.iter()).map(PathBuf::as_path).chain([top]);
    let name =
        known.filter(|path| is_release(path)).map(|path| paths::name(path).to_owned()).next();
    if let Some(name) = name.as_deref() {
        // `core-7.13` is also `core-7` and `core`.
        let names = name.match_indices(['-', '.']).map(|(at, _)| &name[..at]).chain([name]);
        let ways = names.flat_map(|name| old_roots.iter().map(move |root| root.join(name)));
        old_roots.extend(ways.collect::<Vec<_>>());
    }
    Ok(())
}
