//! All packages of one recipe pinned, with those that it names resolved through the lock file.

use std::collections::BTreeSet;

use super::pinned::{Pinned, Whereabouts};
use crate::build::recipe::{Package, PackageFile, Recipe, Stack};
use crate::fetch::resolve::{self, Wanted, debian};
use crate::fetch::{Fetcher, Pin, Solution, channel};
use crate::format::listing::{OriginKind, package_name};
use crate::sys::{Error, Result};

/// The recipe's own in its order, then their dependencies.
pub fn pin_all<'a>(
    fetcher: &Fetcher<'_>,
    stack: &Stack,
    recipe: &'a Recipe,
) -> Result<Vec<Pinned<'a>>> {
    let (packages, component) = (recipe.packages(), recipe.name.as_str());
    let (mut debs, mut condas): (Vec<&Wanted>, Vec<&Wanted>) = Default::default();
    for package in packages {
        match &package.file {
            PackageFile::Apt(wanted) => debs.push(wanted),
            PackageFile::CondaSpec(wanted) => condas.push(wanted),
            _ => {}
        }
    }
    let mut of_apt = Solution::default();
    if !debs.is_empty() {
        of_apt = debian::solve(fetcher, component, &stack.apt, &debs)?;
    }
    let mut of_conda = Solution::default();
    if !condas.is_empty() {
        let glibc = stack.policy.glibc.as_ref().map(ToString::to_string);
        of_conda = resolve::conda::solve(fetcher, component, &condas, glibc)?;
    }

    let pinned = |pin: &Pin, kind, package: Option<&'a Package>| Pinned {
        name: pin.file.clone(),
        sha256: pin.sha256,
        include: package.map_or(&[], |package| &package.include),
        is_dependency: package.is_none(),
        keeps_opt: false,
        from: match kind {
            OriginKind::Deb => Whereabouts::Deb(debian::archive_of(pin, &stack.apt)),
            _ => Whereabouts::Url(channel::address(&pin.file)),
        },
    };
    let mut all = Vec::new();
    for package in packages {
        let (solution, kind, wanted) = match &package.file {
            PackageFile::Apt(wanted) => (&of_apt, OriginKind::Deb, wanted),
            PackageFile::CondaSpec(wanted) => (&of_conda, OriginKind::Conda, wanted),
            _ => {
                all.push(fetcher.pin(package)?);
                continue;
            }
        };
        let pin = solution.named.get(&wanted.name).ok_or_else(|| {
            Error::new(format!("stage.lock lacks {}", wanted.name)).help("renew it with --update")
        })?;
        all.push(pinned(pin, kind, Some(package)));
    }
    for (solution, kind) in [(&of_apt, OriginKind::Deb), (&of_conda, OriginKind::Conda)] {
        let stated = stated_names(stack, recipe, kind);
        let others =
            solution.dependencies.iter().filter(|(name, _)| !stated.contains(name.as_str()));
        all.extend(others.map(|(_, pin)| pinned(pin, kind, None)));
    }
    let keeps_opt = recipe.keeps_opt == Some(true);
    Ok(all.into_iter().map(|one| Pinned { keeps_opt, ..one }).collect())
}

/// The packages that this recipe, or one that it needs, lists itself. They are never taken again
/// as a dependency, so each file has one component.
fn stated_names<'a>(stack: &'a Stack, recipe: &'a Recipe, kind: OriginKind) -> BTreeSet<&'a str> {
    let packages = stack.with_needs(&recipe.needs).chain([recipe]).flat_map(Recipe::packages);
    let name = |package: &'a Package| match (&package.file, kind) {
        (PackageFile::Apt(wanted), OriginKind::Deb)
        | (PackageFile::CondaSpec(wanted), OriginKind::Conda) => Some(wanted.name.as_str()),
        (PackageFile::Deb { name, .. }, OriginKind::Deb)
        | (PackageFile::Conda { name, .. }, OriginKind::Conda) => package_name(kind, name),
        _ => None,
    };
    packages.filter_map(name).collect()
}
