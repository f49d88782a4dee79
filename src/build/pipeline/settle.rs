//! From a raw entry, which is what a project installed or its packages hold, to a relocatable one.
//!
//! The two share their files by hard links. A change to `links`, `exclude`, `rpath` or an exception
//! only settles again, and so builds and unpacks nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use super::context::Context;
use super::key;
use crate::build::prefix;
use crate::build::recipe::Recipe;
use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry};
use crate::format::pattern::Pattern;
use crate::format::setting::Name;
use crate::inspect::fix::{self, Change, Settings};
use crate::model::elf::{Arch, Soname};
use crate::model::tree::{Tree, is_named_like_a_library};
use crate::store::{Installed, Provenance, Reason, Repair};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, process, walk};

pub type Needs<'a> = [(&'a Name, &'a Installed)];

static RULES: LazyLock<Digest> = LazyLock::new(|| Digest::of(fix::RULES_HASH));

/// Where a new entry goes, and what was wrong with the one there.
pub struct Miss {
    pub key: Digest,
    pub reason: Option<Box<Reason>>,
}

/// The settled entry under `key`. One that other tools repaired leads on to another key.
pub fn find(context: &Context<'_>, name: &Name, mut key: Digest) -> Result<Installed, Miss> {
    loop {
        let installed = match context.request.store.find(name, key) {
            Ok(Some(installed)) => installed,
            Ok(None) => return Err(Miss { key, reason: None }),
            Err(error) => {
                return Err(Miss {
                    key,
                    reason: Some(Reason::Damaged { cause: error.to_string() }.into()),
                });
            }
        };
        let Provenance { rules, patchelf, .. } = &installed.provenance;
        if *rules == Some(*RULES)
            && patchelf.as_ref().is_none_or(|used| used == context.tools.patchelf_identity())
        {
            return Ok(installed);
        }
        key = key::variant(key, &format!("{} {}", *RULES, context.tools.patchelf_identity()));
    }
}

/// Makes the settled entry, under `key`. The caller holds the component's lock.
pub fn settle(
    context: &Context<'_>,
    recipe: &Recipe,
    raw: &Installed,
    needs: &Needs<'_>,
    key: Digest,
) -> Result<Installed> {
    let (store, stack) = (&context.request.store, &context.request.stack);
    let scratch = store.scratch()?;
    let tree = scratch.join("tree");
    let hashes = link_tree(raw, &tree)?;
    let mapped = Path::new("/stage").join(recipe.name.as_str());
    let mut settings = Settings {
        rpath: stack.rpath,
        policy: stack.policy.clone(),
        others: Some(library_folders(needs)),
        old_roots: raw.provenance.old_roots.iter().map(|root| root.0.clone()).collect(),
        renamed: raw
            .provenance
            .workspace
            .iter()
            .map(|root| (root.0.clone(), mapped.clone()))
            .collect(),
        ..Settings::default()
    };
    settings.policy.exceptions.extend(recipe.exceptions.iter().cloned());

    let has_used_patchelf = AtomicBool::new(false);
    let changes = repair(recipe, &tree, &settings, &|| {
        has_used_patchelf.store(true, Ordering::Relaxed);
        context.tools.patchelf()
    })?;
    add_links(recipe, &tree)?;
    let told = |change: &Change| Repair {
        rule: change.rule.to_string(),
        path: show(&change.path),
        change: change.describe(),
    };
    let provenance = Provenance {
        repairs: changes.iter().map(told).collect(),
        rules: Some(*RULES),
        patchelf: has_used_patchelf.into_inner().then(|| context.tools.patchelf_identity().into()),
        ..Provenance::default()
    };
    store.insert(
        &recipe.name,
        key,
        &tree,
        describe(&tree, &hashes)?,
        raw.origins.clone(),
        provenance,
    )
}

/// Returns the content of each linked file by its inode. Repairs replace a file and never edit it.
fn link_tree<'a>(raw: &'a Installed, tree: &Path) -> Result<HashMap<u64, &'a Content>> {
    files::make_folder(tree)?;
    let mut hashes = HashMap::default();
    for Entry { path, content, .. } in &raw.files {
        process::check_interrupt()?;
        let (from, to) = (raw.tree.join(path), tree.join(path));
        match content {
            Content::Folder => files::make_folder(&to)?,
            Content::Link { target } => fs_err::os::unix::fs::symlink(target, to)?,
            Content::File { mode, .. } => match std::fs::hard_link(&from, &to) {
                Ok(()) => _ = hashes.insert(fs_err::symlink_metadata(to)?.ino(), content),
                Err(_) => files::copy(&from, &to, mode.bits())?,
            },
        }
    }
    Ok(hashes)
}

fn describe(tree: &Path, hashes: &HashMap<u64, &Content>) -> Result<Vec<Entry>> {
    walk::walk_all(tree)?
        .par_iter()
        .with_max_len(1)
        .map(|(path, _)| {
            let disk = tree.join(path);
            let known = hashes.get(&fs_err::symlink_metadata(&disk)?.ino());
            let content =
                known.map_or_else(|| Content::read(&disk), |content| Ok((*content).clone()))?;
            Ok(Entry { content, component: String::new(), path: path.clone() })
        })
        .collect()
}

fn repair(
    recipe: &Recipe,
    tree: &Path,
    settings: &Settings,
    patchelf: fix::Patchelf<'_>,
) -> Result<Vec<Change>> {
    let exclude = || match recipe.exclude.is_empty() {
        true => Ok(()),
        false => prefix::retain(tree, |path| !Pattern::any(&recipe.exclude, path)),
    };
    // Twice, so that a glob can name a file where it was installed or where it ends up.
    exclude()?;
    let changes = fix::plan(Tree::scan(tree, Arch::NATIVE)?, settings, None);
    fix::apply(tree, &changes, patchelf)?;
    exclude().map(|()| changes)
}

/// As with `provides`, a recipe that does not fit what was installed is the component's fault.
fn add_links(recipe: &Recipe, tree: &Path) -> Result<()> {
    for (link, target) in &recipe.links {
        let is_link =
            |folder: &&Path| folder.file_name().is_some() && tree.join(folder).is_symlink();
        if let Some(other) = link.ancestors().skip(1).find(is_link) {
            let (link, other) = (show(link), show(other));
            return Err(Error::fault(format!(
                "the link {link} would be below {other}, which is a link itself"
            )));
        }
        if tree.join(link).symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let error = Error::fault(format!("the link {} would replace a folder", show(link)));
            return Err(error.help("`exclude` that first"));
        }
        files::replace_link(&tree.join(link), target)?;
    }
    Ok(())
}

/// The folder of each library of `needs`; `lib` wins.
fn library_folders(needs: &Needs<'_>) -> HashMap<Soname, PathBuf> {
    let all = needs.iter().flat_map(|(_, installed)| &installed.files).map(|entry| &entry.path);
    let mut libraries: Vec<&PathBuf> = all.filter(|path| is_named_like_a_library(path)).collect();
    libraries.sort_by_key(|path| paths::parent(path) == Path::new("lib"));
    libraries.into_iter().map(|path| (Soname::of_file(path), paths::parent(path).into())).collect()
}
