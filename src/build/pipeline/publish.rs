//! From finished components to a prefix that has passed `verify`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::component::Finished;
use super::{Context, Publication};
use crate::build::prefix::{self, Part};
use crate::build::recipe::Recipe;
use crate::format::digest::Digest;
use crate::format::listing::Entry;
use crate::format::pattern::Pattern;
use crate::format::report::{self, Finding, RuleId};
use crate::inspect::fix::{self, Settings};
use crate::inspect::verify::{self, Options};
use crate::model::elf::Arch;
use crate::model::manifest::{self, Manifest, Policy};
use crate::model::tree::Tree;
use crate::sys::files::{self, Stamp};
use crate::sys::progress::Event;
use crate::sys::store::{self, Area};
use crate::sys::swap::Replacement;
use crate::sys::{Error, Result, paths, process, walk};

/// `finished` is in the order of the context's recipes.
pub fn publish(context: &Context<'_>, finished: &[Finished], prefix: &Path) -> Result<Publication> {
    let all = || context.recipes.iter().copied().zip(finished);
    let merged = match prefix::merge(&all().map(part).collect::<Vec<_>>()) {
        Ok(merged) => merged,
        Err(conflict) => return Ok(Publication::Conflict(conflict)),
    };
    let mut manifest = Manifest {
        components: all().map(describe).collect(),
        policy: context.request.stack.policy.clone(),
        files: merged.iter().map(|(_, entry)| entry.clone()).collect(),
        ..Manifest::default()
    };
    manifest
        .policy
        .exceptions
        .extend(context.recipes.iter().flat_map(|recipe| recipe.exceptions.clone()));
    let intent = Digest::of_value(&(&manifest, context.request.stack.rpath));
    let record = context
        .request
        .store
        .area(Area::Records)
        .join(format!("prefix-{}", Digest::of(paths::bytes(prefix)).short()));

    let waiting = || (context.progress)(Event::Warning("waiting for another run on this prefix"));
    let replacement = Replacement::begin(prefix, waiting)?;
    let was = files::read_text(&record, 100).ok();
    if was.is_some() && was == seal(intent, prefix).ok() {
        store::touch(&record);
        let findings = inspect(context, prefix)?;
        // The host may have changed. A tree that now fails goes the way of any other.
        if !report::fails(&findings, false) {
            return clear_rejected(prefix).map(|()| Publication::Unchanged(findings));
        }
    }

    let folder = replacement.folder();
    prefix::write_tree(
        folder,
        &merged.iter().map(|(root, entry)| (*root, entry)).collect::<Vec<(&Path, &Entry)>>(),
    )?;
    write_manifest(&manifest, folder)?;
    let findings = inspect_and_repair(context, folder, &mut manifest)?;
    process::check_interrupt()?;
    clear_rejected(prefix)?;
    if report::fails(&findings, false) {
        let mut places = (0..).map(|number| rejected(prefix, number));
        let kept = places.find(|place| place.symlink_metadata().is_err()).unwrap_or_default();
        fs_err::rename(folder, &kept)?;
        return Ok(Publication::Rejected(findings, kept));
    }
    // Someone may have put files there while the components were building.
    prefix::check_replaceable(prefix, &[])?;
    replacement.publish()?;
    _ = seal(intent, prefix).and_then(|seal| files::replace(&record, seal.as_bytes(), 0o644));
    Ok(Publication::Published(findings))
}

fn part<'a>((recipe, finished): (&'a Recipe, &'a Finished)) -> Part<'a> {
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

fn write_manifest(manifest: &Manifest, folder: &Path) -> Result<()> {
    if folder.join("share").is_symlink() {
        return Err(Error::new(
            "a component installs `share` as a link; it must be a folder, for the manifest",
        ));
    }
    let above = Path::new(manifest::PATH).ancestors().skip(1);
    above.into_iter().try_for_each(|path| files::make_folder(&folder.join(path)))?;
    manifest.write(folder)
}

/// The hashes came from the store a moment ago, so the manifest rule has nothing to add.
fn inspect(context: &Context<'_>, folder: &Path) -> Result<Vec<Finding>> {
    let policy = Policy { gpu: context.request.gpus.clone(), ..Policy::default() };
    let options = Options { policy, ignore: vec![RuleId::Manifest], ..Options::default() };
    verify::verify(folder, &context.request.host, &options)
}

/// Each component was repaired alone. Some faults show only when they meet.
fn inspect_and_repair(
    context: &Context<'_>,
    folder: &Path,
    manifest: &mut Manifest,
) -> Result<Vec<Finding>> {
    let findings = inspect(context, folder)?;
    if !report::fails(&findings, true) {
        return Ok(findings);
    }
    let settings = Settings {
        rpath: context.request.stack.rpath,
        policy: manifest.policy.clone(),
        ..Settings::default()
    };
    let changes = fix::plan(Tree::scan(folder, Arch::NATIVE)?, &settings, None);
    if changes.is_empty() {
        return Ok(findings);
    }
    fix::apply_recorded(folder, &changes, manifest, &|| context.patchelf.get())?;
    inspect(context, folder)
}

/// Stands for what was meant to be in `prefix`, and for all that `stat` says of what is.
fn seal(intent: Digest, prefix: &Path) -> Result<String> {
    let stamp = |(path, _): &(PathBuf, _)| {
        Ok(Stamp::of(&fs_err::symlink_metadata(prefix.join(path))?).to_bytes())
    };
    let stamps = walk::walk_all(prefix)?.par_iter().map(stamp).collect::<Result<Vec<_>>>()?;
    Ok(Digest::of([intent.as_ref(), stamps.as_flattened()].concat()).to_string())
}

/// A number is added only where the usual name is someone else's.
fn rejected(prefix: &Path, number: u32) -> PathBuf {
    prefix.with_added_extension(if number == 0 {
        "rejected".into()
    } else {
        format!("rejected-{number}")
    })
}

fn clear_rejected(prefix: &Path) -> Result<()> {
    let earlier = rejected(prefix, 0);
    if !prefix::is_ours(&earlier) {
        return Ok(());
    }
    // The manifest goes last, so that what a kill leaves is still known for ours.
    prefix::retain(&earlier, |path| path == Path::new(manifest::PATH))?;
    files::remove(&earlier)
}
