//! From ready components to a prefix that has passed `verify`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::assemble::assemble;
use super::component::Ready;
use super::context::Context;
use super::outcome::Publication;
use super::request::Request;
use crate::build::prefix::{self, Added};
use crate::build::recipe::{Kind, PackageFile};
use crate::fetch::Location;
use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::format::listing::{Content, Entry};
use crate::format::prose::some_of;
use crate::inspect::fix::{self, Settings};
use crate::inspect::verify::{self, Options};
use crate::model::elf::Arch;
use crate::model::manifest::{self, Manifest, Policy};
use crate::model::tree::Tree;
use crate::report::{self, Finding, RuleId};
use crate::store::{self, Area};
use crate::sys::files::{self, Stamp};
use crate::sys::http::address::local_path;
use crate::sys::paths::{self, show};
use crate::sys::progress::Event;
use crate::sys::swap::{self, Replacement};
use crate::sys::{Error, Result, process, walk};

/// Refuses a prefix whose replacement would lose something.
pub fn check_prefix(request: &Request, prefix: &Path) -> Result<()> {
    let holds_prefix =
        |tree: &&PathBuf| tree.canonicalize().is_ok_and(|tree| prefix.starts_with(tree));
    if let Some(tree) = request.onto.iter().find(holds_prefix) {
        let cause = format!("--onto never writes to {}, and the prefix is in it", show(tree));
        return Err(Error::new(cause).help("choose another --prefix"));
    }
    prefix::check_replaceable(prefix, &inputs(request), record(request, prefix).exists())
}

/// The folders and files of this machine that the build uses.
fn inputs(request: &Request) -> Vec<(&'static str, PathBuf)> {
    let stack = &request.stack;
    let mut all = vec![("the working folder", Path::new(".")), ("the store", &request.store.root)];
    all.extend(stack.identity.is_absolute().then_some(("the stack", stack.identity.as_path())));
    all.extend(
        request.remote.iter().filter_map(|remote| Some(("the remote cache", remote.folder()?))),
    );
    all.extend(request.onto.iter().map(|tree| ("the tree of --onto", tree.as_path())));
    let mut addresses = Vec::new();
    for location in stack.sources.values() {
        match location {
            Location::Folder(folder) => all.push(("a source", folder)),
            Location::Git { url, .. } if url.starts_with('/') => {
                all.push(("a source", url.as_ref()))
            }
            Location::Git { url, .. } | Location::Archive { url, .. } => {
                addresses.push(("a source", url))
            }
            Location::Deb { .. } => {}
        }
    }
    for recipe in &stack.components {
        let Kind::Prebuilt(packages) = &recipe.kind else { continue };
        for package in packages {
            match &package.file {
                PackageFile::Local { path, .. } => all.push(("a package", path)),
                PackageFile::Url { url, .. } | PackageFile::Conda { name: url, .. } => {
                    addresses.push(("a package", url))
                }
                _ => {}
            }
        }
    }
    let local = addresses.into_iter().filter_map(|(what, url)| Some((what, local_path(url)?)));
    let all = all.into_iter().map(|(what, path)| (what, path.to_owned())).chain(local);
    all.filter_map(|(what, path)| Some((what, files::real_path(&path).ok()?))).collect()
}

/// The store's note of what it last published at a prefix.
#[derive(Serialize, Deserialize)]
struct Published {
    version: Format<1>,
    /// Of all that decides the tree's files.
    contents: Digest,
    /// See [`fingerprint`].
    stamps: Digest,
    /// The manifest cannot list its own hash.
    manifest: Digest,
}

fn record(request: &Request, prefix: &Path) -> PathBuf {
    let name = format!("prefix-{}", Digest::of(paths::bytes(prefix)).short());
    request.store.area(Area::Records).join(name)
}

/// `ready` is in the order of the context's recipes.
pub fn publish(context: &Context<'_>, ready: &[Ready], prefix: &Path) -> Result<Publication> {
    let (merged, manifest) = match assemble(context, ready, prefix) {
        Ok(assembled) => assembled,
        Err(conflict) => return Ok(Publication::Conflict(conflict)),
    };
    let contents = Digest::of_value(&(&manifest, context.request.stack.rpath));
    let record = record(context.request, prefix);

    let waiting = || (context.progress)(Event::Warning("waiting for another run on this prefix"));
    let replacement = Replacement::begin(prefix, waiting)?;
    // Without the note, the old tree is compared with its manifest and nothing is taken over.
    let last = json::load_record::<Published>(&record).ok();
    let is_untouched = |last: &&Published| fingerprint(prefix).is_ok_and(|now| now == last.stamps);
    let untouched = last.as_ref().filter(is_untouched);
    if untouched.is_some_and(|last| last.contents == contents) {
        store::touch(&record);
        let findings = inspect(context, prefix)?;
        // The host may have changed. An unchanged tree that now fails is rejected like a new one.
        if !report::fails(&findings, false) {
            return clear_rejected(context, prefix).map(|()| Publication::Unchanged(findings));
        }
    }

    let folder = replacement.folder();
    let entries: Vec<(&Path, &Entry)> = merged.iter().map(|(root, entry)| (*root, entry)).collect();
    let write = |old_files: &[Entry]| {
        files::remove(folder)?;
        prefix::write_successor(folder, &entries, prefix, old_files)?;
        write_manifest(&manifest, folder)?;
        inspect_and_repair(context, folder, &manifest)
    };
    let old = untouched.and_then(|_| Manifest::read(prefix).ok()?).unwrap_or_default();
    let mut findings = write(&old.files)?;
    // A rejected tree stays beside the old one, so the two must share no file.
    if report::fails(&findings, false) && !old.files.is_empty() {
        findings = write(&[])?;
    }
    process::check_interrupt()?;
    swap::mark(folder);
    clear_rejected(context, prefix)?;
    if report::fails(&findings, false) {
        let kept = prefix::place_for_rejected(prefix);
        fs_err::rename(folder, &kept)?;
        return Ok(Publication::Rejected(findings, kept));
    }
    // Someone may have put files there while the components were building.
    check_prefix(context.request, prefix)?;
    if last.as_ref().filter(is_untouched).is_none() {
        keep_users_files(context, prefix, &manifest_state(prefix, last.as_ref(), &manifest))?;
    }
    let manifest = Digest::of_file(&folder.join(manifest::PATH))?;
    replacement.publish()?;
    // Removing the old tree changes the stamps of the files that the new one took from it.
    _ = files::remove(folder).and_then(|()| fingerprint(prefix)).and_then(|stamps| {
        json::save(&record, &Published { version: Format, contents, stamps, manifest })
    });
    Ok(Publication::Published(findings))
}

fn write_manifest(manifest: &Manifest, folder: &Path) -> Result<()> {
    if folder.join("share").is_symlink() {
        return Err(Error::new(
            "a component installs `share` as a link; it must be a folder, for the manifest",
        ));
    }
    let above = Path::new(manifest::PATH).ancestors().skip(1);
    above.into_iter().try_for_each(|path| files::make_folder(&folder.join(path)))?;
    manifest.write(folder)?;
    match fs_err::metadata(folder.join(manifest::PATH))?.len() {
        ..=json::SIZE_LIMIT => Ok(()),
        _ => Err(Error::new("the tree's manifest exceeds the limit of 256 MiB")),
    }
}

/// The hashes came from the store a moment ago, so the manifest rule has nothing to add.
fn inspect(context: &Context<'_>, folder: &Path) -> Result<Vec<Finding>> {
    let policy = Policy { gpu: context.request.gpus.clone(), ..Policy::default() };
    let store = Some(context.request.store.root.clone());
    let options = Options { policy, store, ignore: vec![RuleId::Manifest], ..Options::default() };
    let mut findings = verify::verify(folder, &context.request.host, &options)?;
    if let Some(base) = context.base.as_ref().filter(|_| report::fails(&findings, false)) {
        // The old tree is judged by the new one's settings, since it may have none of its own.
        let mut policy = Manifest::read(folder)?.unwrap_or_default().policy;
        policy.overlay(options.policy);
        let own =
            verify::verify(base.root(), &context.request.host, &Options { policy, ..options })?;
        base.excuse(&mut findings, &own);
    }
    Ok(findings)
}

/// Each component was repaired alone. Some faults show only when they meet.
fn inspect_and_repair(
    context: &Context<'_>,
    folder: &Path,
    manifest: &Manifest,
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
    let changes = fix::plan(&Tree::scan(folder, Arch::NATIVE)?, &settings);
    if changes.is_empty() {
        return Ok(findings);
    }
    fix::apply_recorded(folder, &changes, &mut manifest.clone(), &|| context.tools.patchelf())?;
    for change in &changes {
        let note = format!("repaired {}: {}", show(&change.path), change.describe());
        (context.progress)(Event::Note(&note));
    }
    inspect(context, folder)
}

/// A hash of every file's `stat`. If it is unchanged, so is the tree.
fn fingerprint(prefix: &Path) -> Result<Digest> {
    let stamp = |(path, _): &(PathBuf, _)| -> Result<_> {
        Ok(Stamp::of(&fs_err::symlink_metadata(prefix.join(path))?).to_bytes())
    };
    let stamps = walk::walk_all(prefix)?.par_iter().map(stamp).collect::<Result<Vec<_>>>()?;
    Ok(Digest::of(stamps.as_flattened()))
}

/// What is known of an old tree's manifest.
enum OldManifest<'a> {
    AsWritten,
    /// There is no note of its hash, and its settings, which people edit, are not the new tree's.
    OtherSettings,
    /// It vouches for no file, so all is kept that this new manifest does not have alike.
    Edited(&'a Manifest),
}

fn manifest_state<'a>(
    prefix: &Path,
    last: Option<&Published>,
    new: &'a Manifest,
) -> OldManifest<'a> {
    if let Some(last) = last {
        let is_same = Digest::of_file(&prefix.join(manifest::PATH)).ok() == Some(last.manifest);
        return if is_same { OldManifest::AsWritten } else { OldManifest::Edited(new) };
    }
    let settings = |manifest: &Manifest| Digest::of_value(&manifest.policy);
    match Manifest::read(prefix) {
        Ok(Some(old)) if settings(&old) != settings(new) => OldManifest::OtherSettings,
        _ => OldManifest::AsWritten,
    }
}

/// Sets aside what someone has added or edited in a tree that is about to be removed.
fn keep_users_files(context: &Context<'_>, tree: &Path, old: &OldManifest<'_>) -> Result<()> {
    if !prefix::has_manifest(tree) {
        return Ok(());
    }
    let mut vouched = Manifest::read(tree).ok().flatten().unwrap_or_default().files;
    if let OldManifest::Edited(successor) = old {
        for entry in &mut vouched {
            entry.content =
                successor.entry(&entry.path).map_or(Content::Folder, |new| new.content.clone());
        }
    }
    let (added, mut edited) = (Added::find(tree)?.tops, prefix::edited_files(tree, &vouched));
    if !matches!(old, OldManifest::AsWritten) {
        edited.push(manifest::PATH.into());
    }
    if added.is_empty() && edited.is_empty() {
        return Ok(());
    }
    let (kept, tree) = (show(prefix::set_aside(tree, &added, &edited)?), show(tree));
    let warn = |what: String, paths: &[PathBuf]| {
        let names = some_of(paths.iter().map(show), 3);
        if !paths.is_empty() {
            (context.progress)(Event::Warning(&format!("moved {what} to {kept}: {names}")));
        }
    };
    warn(format!("what stage did not put in {tree}"), &added);
    warn(format!("what was edited in {tree}"), &edited);
    Ok(())
}

fn clear_rejected(context: &Context<'_>, prefix: &Path) -> Result<()> {
    for earlier in prefix::rejected_trees(prefix, &inputs(context.request)) {
        keep_users_files(context, &earlier, &OldManifest::AsWritten)?;
        // The manifest goes last, so that a half-removed tree is still recognised as ours.
        prefix::retain(&earlier, |path| path == Path::new(manifest::PATH))?;
        files::remove(&earlier)?;
    }
    Ok(())
}
