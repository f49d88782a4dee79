//! The files and the manifest of the tree that the finished components make.

use std::path::Path;

use super::Context;
use super::component::Finished;
use crate::build::prefix::{self, Part};
use crate::build::recipe::Recipe;
use crate::format::listing::Entry;
use crate::format::pattern::Pattern;
use crate::model::manifest::{self, Manifest};
use crate::sys::{Result, paths};

/// Each entry comes with the root to copy it from. It is an error if two components clash.
pub fn assemble<'a>(
    context: &'a Context<'_>,
    finished: &'a [Finished],
) -> Result<(Vec<(&'a Path, Entry)>, Manifest)> {
    let all = context.recipes.iter().copied().zip(finished);
    let shipped: Vec<_> =
        all.filter(|(recipe, _)| !context.tools.contains(&&recipe.name)).collect();
    let built: Vec<Part<'_, '_>> = shipped.iter().copied().map(part).collect();
    let remainder = context.base.as_ref().map(|base| (base, base.remainder(&built)));
    let kept = remainder.iter().flat_map(|(base, entries)| base.parts(entries));
    let merged = prefix::merge(&kept.chain(built).collect::<Vec<_>>())?;

    let mut policy = context.request.stack.policy.clone();
    policy.exceptions.extend(shipped.iter().flat_map(|(recipe, _)| recipe.exceptions.clone()));
    let mut manifest = Manifest {
        components: shipped.into_iter().map(describe).collect(),
        policy,
        files: merged.iter().map(|(_, entry)| entry.clone()).collect(),
        ..Manifest::default()
    };
    context.base.iter().for_each(|base| base.complete(&mut manifest));
    Ok((merged, manifest))
}

fn part<'a>((recipe, finished): (&'a Recipe, &'a Finished)) -> Part<'a, 'a> {
    let all = &finished.installed.files;
    let is_ours = |path: &Path| path.starts_with(paths::parent(manifest::PATH.as_ref()));
    let kept = prefix::select(all.iter().map(|entry| entry.path.as_path()), |path| {
        !Pattern::any(&recipe.build_only, path) && !is_ours(path)
    });
    let files = all.iter().filter(|entry| kept.contains(entry.path.as_path())).collect();
    Part { name: recipe.name.as_str(), root: &finished.installed.tree, files }
}

fn describe((recipe, finished): (&Recipe, &Finished)) -> manifest::Component {
    let origins = finished.origins.clone();
    manifest::Component {
        name: recipe.name.to_string(),
        version: recipe.version.clone(),
        license: recipe.license.clone(),
        origins,
    }
}
