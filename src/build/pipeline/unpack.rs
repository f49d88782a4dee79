//! Unpacking a component's packages, and checking that it installed what its recipe promises.

use std::path::{Path, PathBuf};

use super::packages_of_files::PackagesOfFiles;
use crate::build::recipe::Recipe;
use crate::build::source::{self, Pinned};
use crate::fetch::Fetcher;
use crate::format::listing::Origin;
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::model::manifest::Policy;
use crate::store::Installed;
use crate::sys::paths::{self, show};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, files, parallel};

/// For each component. The components themselves are fetched side by side too.
const DOWNLOADS_AT_ONCE: usize = 6;

pub struct Merged {
    pub origins: Vec<Origin>,
    pub old_roots: Vec<PathBuf>,
    pub packages: PackagesOfFiles,
}

/// Unpacks packages into the one new folder `tree`.
pub fn unpack(
    fetcher: &Fetcher<'_>,
    packages: &[Pinned<'_>],
    recipe: &Recipe,
    policy: &Policy,
    scratch: &Scratch,
    tree: &Path,
) -> Result<Merged> {
    let all = parallel::try_map(packages, DOWNLOADS_AT_ONCE, |index, package| {
        fetcher.unpack(package, &scratch.join(index.to_string()))
    })?;
    let all = source::keep_needed(packages, all, &recipe.exclude, policy)?;
    files::make_folder(tree)?;
    let packages = PackagesOfFiles::before_merging(&all)?;
    let (origins, old_roots) =
        source::merge(all, tree, |cause| Error::fault(cause).help("narrow one with `include`"))?;
    Ok(Merged { origins, old_roots, packages })
}

pub fn check_provides(recipe: &Recipe, installed: &Installed) -> Result<()> {
    let is_there = |wanted: &&Pattern| {
        installed.tree.join(wanted.to_string()).exists()
            || installed.files.iter().any(|entry| wanted.matches(&entry.path))
    };
    let absent: Vec<String> =
        recipe.provides.iter().filter(|wanted| !is_there(wanted)).map(Pattern::to_string).collect();
    let Some(first) = absent.first() else { return Ok(()) };
    let stem = paths::name(first.as_ref()).split(['.', '*']).next().filter(|stem| !stem.is_empty());
    let similar = installed
        .files
        .iter()
        .filter(|entry| stem.is_some_and(|stem| paths::name(&entry.path).starts_with(stem)));
    let hint = match some_of(similar.map(|entry| show(&entry.path)), 3) {
        none if none.is_empty() => none,
        some => format!("\nit did install {some}"),
    };
    Err(Error::fault(format!(
        "it did not install {}, which its recipe `provides`{hint}",
        some_of(absent, 8)
    )))
}
