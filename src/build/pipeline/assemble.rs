//! The files and the manifest of the tree that the ready components make.

use std::path::Path;

use super::component::Ready;
use super::context::Context;
use crate::build::prefix::{self, Part};
use crate::build::recipe::Recipe;
use crate::format::listing::Entry;
use crate::format::pattern::Pattern;
use crate::model::manifest::{self, Manifest};
use crate::sys::{Result, http, paths};

/// The value of a define with one of these in its name, or a word that ends in KEY, stays out of the manifest.
const SECRET_WORDS: [&str; 6] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];

/// Each entry comes with the root to copy it from. It is an error if two components clash.
pub fn assemble<'a>(
    context: &'a Context<'_>,
    ready: &'a [Ready],
    prefix: &Path,
) -> Result<(Vec<(&'a Path, Entry)>, Manifest)> {
    let all = context.recipes.iter().copied().zip(ready);
    let shipped: Vec<_> =
        all.filter(|(recipe, _)| !context.build_only.contains(&&recipe.name)).collect();
    let built: Vec<Part<'_, '_>> = shipped.iter().copied().map(part).collect();
    let remainder = context.base.as_ref().map(|base| (base, base.remainder(&built)));
    let kept = remainder.iter().flat_map(|(base, entries)| base.parts(entries));
    let merged = prefix::merge(&kept.chain(built).collect::<Vec<_>>())?;

    let mut policy = context.request.stack.policy.clone();
    policy.exceptions.extend(shipped.iter().flat_map(|(recipe, _)| recipe.exceptions.clone()));
    let mut manifest = Manifest {
        components: shipped.into_iter().map(|one| describe(context, one, prefix)).collect(),
        policy,
        files: merged.iter().map(|(_, entry)| entry.clone()).collect(),
        ..Manifest::default()
    };
    context.base.iter().for_each(|base| base.complete(&mut manifest));
    Ok((merged, manifest))
}

fn part<'a>((recipe, ready): (&'a Recipe, &'a Ready)) -> Part<'a, 'a> {
    let all = &ready.installed.files;
    let is_ours = |path: &Path| path.starts_with(paths::parent(manifest::PATH.as_ref()));
    let kept = prefix::select(all.iter().map(|entry| entry.path.as_path()), |path| {
        !Pattern::any(&recipe.build_only, path) && !is_ours(path)
    });
    let files = all.iter().filter(|entry| kept.contains(entry.path.as_path())).collect();
    Part { name: recipe.name.as_str(), root: &ready.installed.tree, files }
}

fn describe(
    context: &Context<'_>,
    (recipe, ready): (&Recipe, &Ready),
    prefix: &Path,
) -> manifest::Component {
    let (stack, project) = (&context.request.stack, recipe.project());
    let places = [(context.request.store.root.as_path(), "<store>"), (prefix, "<prefix>")];
    let public = |(name, value): (String, String)| {
        let hide = |value: String, (place, word): &(&Path, &str)| {
            let place = place.to_string_lossy();
            let mut parts = value.split(&*place);
            let first = parts.next().unwrap_or_default().to_owned();
            let is_whole = |rest: &str| {
                rest.is_empty() || rest.starts_with(['/', ' ', ';', ':', ',', '"', '\''])
            };
            parts.fold(first, |text, rest| text + if is_whole(rest) { word } else { &place } + rest)
        };
        let value = without_secrets(&name, &places.iter().fold(value, hide));
        (name, value)
    };
    manifest::Component {
        name: recipe.name.to_string(),
        version: recipe.version.clone(),
        license: recipe.license.clone(),
        origins: ready.origins.clone(),
        patches: ready.patches.clone(),
        defines: project.map(|project| stack.defines_of(project).into_iter().map(public).collect()),
        incremental: ready.is_incremental,
    }
}

fn without_secrets(name: &str, value: &str) -> String {
    let is_switch = ["ON", "OFF", "TRUE", "FALSE", "0", "1", ""].contains(&value);
    let is_secret =
        |word: &str| word.ends_with("KEY") || SECRET_WORDS.iter().any(|one| word.contains(one));
    if !is_switch && name.to_uppercase().split('_').any(is_secret) {
        return "<hidden>".into();
    }
    let redact = |word: &str| {
        let bare = word.trim_end_matches([' ', ';']);
        if bare.contains("://") { http::redact(bare) + &word[bare.len()..] } else { word.into() }
    };
    value.split_inclusive([' ', ';']).map(redact).collect()
}
