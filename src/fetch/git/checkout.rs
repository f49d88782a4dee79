//! A commit's files, with those of its submodules.

use std::path::{Path, PathBuf};

use super::repository;
use super::submodules;
use crate::fetch::fetcher::{Checkout, Fetcher};
use crate::fetch::location::is_local;
use crate::format::digest::Digest;
use crate::format::listing::OriginKind;
use crate::store::Area;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

const SUBMODULE_DEPTH_LIMIT: usize = 16;

/// The files of `rev`, with the submodules that `parts` reach.
pub fn checkout(
    fetcher: &Fetcher<'_>,
    url: &str,
    written: &str,
    rev: &str,
    parts: &[PathBuf],
) -> Result<Checkout> {
    let commit = repository::commit(fetcher, url, written, rev)?;
    let names: Vec<&[u8]> = parts.iter().map(|part| paths::bytes(part)).collect();
    let whole = format!("{commit}-{}", Digest::of(names.join(&0)).short());
    let with_submodules =
        || fetcher.keep_checkout(&whole, |folder| export(fetcher, url, &commit, parts, folder, 0));
    let root = if fetcher.store.area(Area::Checkouts).join(&whole).exists() {
        with_submodules()?
    } else {
        let plain = fetcher
            .keep_checkout(&commit, |folder| repository::export(fetcher, url, &commit, folder))?;
        if submodules::listed_in(&plain, parts)?.is_empty() { plain } else { with_submodules()? }
    };
    let address = Some(repository::public_name(url));
    Ok(Checkout { root, kind: OriginKind::Git, address, commit: Some(commit), archive: None })
}

/// The address and commit of the repository that has `folder` of the checkout `root`: its own, or a submodule's.
pub fn holder_of(
    fetcher: &Fetcher<'_>,
    url: &str,
    commit: &str,
    root: &Path,
    folder: &Path,
) -> Result<(String, String)> {
    for submodule in submodules::listed_in(root, &[])? {
        if let Ok(rest) = folder.strip_prefix(&submodule.path)
            && let Some(pinned) = repository::gitlink(fetcher, url, commit, &submodule.path)?
        {
            return holder_of(
                fetcher,
                &submodule.address(url),
                &pinned,
                &root.join(&submodule.path),
                rest,
            );
        }
    }
    Ok((url.into(), commit.into()))
}

/// Writes a commit's files into `folder`, and those of its submodules at the commits that it names.
fn export(
    fetcher: &Fetcher<'_>,
    url: &str,
    commit: &str,
    parts: &[PathBuf],
    folder: &Path,
    depth: usize,
) -> Result<()> {
    repository::export(fetcher, url, commit, folder)?;
    for submodule in submodules::listed_in(folder, parts)? {
        // `.gitmodules` may still list what the commit no longer has.
        let Some(pinned) = repository::gitlink(fetcher, url, commit, &submodule.path)? else {
            continue;
        };
        let (own_url, own_parts) = (submodule.address(url), submodule.parts(parts));
        let place = folder.join(&submodule.path);
        let exported = if depth == SUBMODULE_DEPTH_LIMIT {
            Err(Error::new(format!("submodules nest more than {SUBMODULE_DEPTH_LIMIT} deep")))
        } else if !submodules::is_remote(&own_url) && !is_local(url) {
            // Git's own rule: a repository from elsewhere must not copy one of this machine.
            Err(Error::new("its address is a local path, and its parent's is not"))
        } else {
            export(fetcher, &own_url, &pinned, &own_parts, &place, depth + 1)
        };
        exported.map_err(|error| {
            let error = error.context(format!("the submodule {}", show(&submodule.path)));
            error.help("if the build does not read it, list what it does read in `uses`")
        })?;
    }
    Ok(())
}
