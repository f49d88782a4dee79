//! Which folders stage may replace, and saving what others have put in them.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;

use crate::format::listing::{Content, Entry, SBOM};
use crate::format::prose::some_of;
use crate::model::manifest::{self, Manifest};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, mounts, swap, walk};

pub fn has_manifest(folder: &Path) -> bool {
    folder.join(manifest::PATH).is_file()
}

/// Whether `stage build` made this very folder. An archive or a copy has a manifest too, and
/// may have been unpacked among someone's own files. `is_recorded` is the store's word for it.
fn was_published(folder: &Path, is_recorded: bool) -> bool {
    (is_recorded || swap::is_marked(folder)) && !folder.join(SBOM).exists()
}

/// `prefix` must be absent, empty or made by stage, and contain no mount and none of `inputs`.
pub fn check_replaceable(
    prefix: &Path,
    inputs: &[(&str, PathBuf)],
    is_recorded: bool,
) -> Result<()> {
    let refuse = |cause: &str| {
        Err(Error::new(format!("{} {cause}", show(prefix))).help("choose another --prefix"))
    };
    if let Some((what, _)) = inputs.iter().find(|(_, path)| path.starts_with(prefix)) {
        return refuse(&format!("is replaced as a whole, and {what} is in it"));
    }
    let Some(metadata) = files::optional(fs_err::symlink_metadata(prefix))? else { return Ok(()) };
    if !metadata.is_dir() {
        return refuse("is not a folder");
    }
    match mounts::first_within(prefix) {
        Some(point) if point == prefix => {
            return refuse("is a mount point, which cannot be replaced as a folder inside it can");
        }
        Some(point) => {
            return refuse(&format!(
                "is replaced as a whole, and {} is a mount point",
                show(point)
            ));
        }
        None => {}
    }
    if !has_manifest(prefix) {
        return match fs_err::read_dir(prefix)?.next() {
            Some(_) => refuse("is not empty, and stage did not make it"),
            None => Ok(()),
        };
    }
    if was_published(prefix, is_recorded) {
        return Ok(());
    }
    match Added::find(prefix)? {
        Added { tops, .. } if tops.is_empty() => Ok(()),
        Added { tops, are_most } => refuse(&format!(
            "holds {}files that stage did not put there, beside a tree that was copied or unpacked: {}",
            if are_most { "mostly " } else { "" },
            some_of(tops.iter().map(show), 3)
        )),
    }
}

/// What a tree contains and its manifest does not list.
pub struct Added {
    /// A folder stands for all that is in it.
    pub tops: Vec<PathBuf>,
    are_most: bool,
}

impl Added {
    /// With a manifest that cannot be read, nothing is known to be ours.
    pub fn find(tree: &Path) -> Result<Self> {
        let entries = Manifest::read(tree).ok().flatten().unwrap_or_default().files;
        let mut listed = HashSet::default();
        for path in
            entries.iter().map(|entry| entry.path.as_path()).chain([manifest::PATH.as_ref()])
        {
            path.ancestors().take_while(|path| listed.insert(*path)).for_each(drop);
        }
        let mut added = Vec::new();
        for (path, kind) in walk::walk(tree)? {
            // A folder that cannot be listed may hold anything.
            let is_ours = listed.contains(path.as_path()) && kind.is_ok();
            if !is_ours && !paths::name(&path).starts_with(files::UNFINISHED) {
                added.push(path);
            }
        }
        let are_most = added.len() > listed.len();
        added.retain(|path| listed.contains(paths::parent(path)));
        Ok(Self { tops: added, are_most })
    }
}

/// The files and links of `tree` whose bytes or targets are not as `entries` have them.
pub fn edited_files(tree: &Path, entries: &[Entry]) -> Vec<PathBuf> {
    let is_edited = |entry: &&Entry| {
        let disk = tree.join(&entry.path);
        let is_reached_by_link =
            entry.path.ancestors().skip(1).any(|up| tree.join(up).is_symlink());
        match (Content::read(&disk), &entry.content) {
            _ if is_reached_by_link => false,
            (Ok(Content::File { sha256, .. }), Content::File { sha256: was, .. }) => sha256 != *was,
            // What is in a new folder counts as added.
            (Ok(found), was) => found != *was && found != Content::Folder,
            (Err(_), _) => disk.is_file(),
        }
    };
    entries.par_iter().with_max_len(1).filter(is_edited).map(|entry| entry.path.clone()).collect()
}

/// Puts these paths of `tree` in a new folder beside it, and returns that.
///
/// An edited file also stays where it is, so that the tree is whole until it is replaced.
pub fn set_aside(tree: &Path, added: &[PathBuf], edited: &[PathBuf]) -> Result<PathBuf> {
    let kept = unused_name(tree, "kept");
    for path in added.iter().chain(edited) {
        let (from, to) = (tree.join(path), kept.join(path));
        fs_err::create_dir_all(paths::parent(&to))?;
        if !edited.contains(path) || std::fs::hard_link(&from, &to).is_err() {
            fs_err::rename(from, to)?;
        }
    }
    files::sync_tree(&kept).map(|()| kept)
}

/// `FOLDER.ENDING`, then `FOLDER.ENDING-1` and so on.
fn numbered<'a>(folder: &'a Path, ending: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    let endings = (1..).map(move |number| format!("{ending}-{number}"));
    std::iter::once(ending.into()).chain(endings).map(|ending| folder.with_added_extension(ending))
}

fn unused_name(folder: &Path, ending: &str) -> PathBuf {
    numbered(folder, ending).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

/// Where to keep a tree that fails `verify`. It has a number if the usual name is taken.
pub fn place_for_rejected(prefix: &Path) -> PathBuf {
    unused_name(prefix, "rejected")
}

/// The trees that earlier builds rejected. What could not be replaced as a prefix is not ours.
pub fn rejected_trees(prefix: &Path, inputs: &[(&str, PathBuf)]) -> Vec<PathBuf> {
    let taken = numbered(prefix, "rejected").take_while(|path| path.symlink_metadata().is_ok());
    let is_ours = |path: &PathBuf| {
        has_manifest(path)
            && !path.join(SBOM).exists()
            && check_replaceable(path, inputs, false).is_ok()
    };
    taken.filter(is_ours).collect()
}
