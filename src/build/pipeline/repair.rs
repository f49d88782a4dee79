//! From a raw entry, which is what a project installed or its packages hold, to a relocatable one.
//!
//! The two share their files by hard links. A change to `links`, `exclude`, `rpath` or an exception
//! only repeats this step, and so builds and unpacks nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use super::component::{Component, Needs};
use super::packages_of_files::PackagesOfFiles;
use super::tools::Tools;
use crate::build::prefix;
use crate::build::recipe::Recipe;
use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry};
use crate::format::pattern::Pattern;
use crate::inspect::fix::{self, Change, Settings};
use crate::model::elf::{Arch, Image, Soname};
use crate::model::manifest::INSTALL_PREFIX;
use crate::model::tree::{Tree, is_named_like_a_library};
use crate::store::{Installed, Provenance, Repair};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files, process, walk};

static RULES: LazyLock<Digest> = LazyLock::new(|| Digest::of(fix::RULES_HASH));

/// Whether today's rules and patchelf would give this repaired entry.
pub fn is_current(entry: &Installed, tools: &Tools<'_>) -> bool {
    let Provenance { rules, patchelf, .. } = &entry.provenance;
    *rules == Some(*RULES) && patchelf.as_ref().is_none_or(|used| used == tools.patchelf_identity())
}

/// Today's rules and patchelf, for a key.
pub fn identity(tools: &Tools<'_>) -> String {
    format!("{} {}", *RULES, tools.patchelf_identity())
}

impl Component<'_> {
    /// Makes the repaired entry, under `key`. The caller holds the component's lock.
    pub(super) fn repair(
        &self,
        raw: &Installed,
        needs: &Needs<'_>,
        key: Digest,
    ) -> Result<Installed> {
        let (context, recipe) = (self.context, self.recipe);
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
        let changes = exclude_and_fix(recipe, &tree, &settings, &|| {
            has_used_patchelf.store(true, Ordering::Relaxed);
            context.tools.patchelf()
        })?;
        add_links(recipe, &tree)?;
        let told = |change: &Change| Repair {
            rule: change.rule.to_string(),
            path: show(&change.path),
            change: change.describe(),
        };
        let packages = PackagesOfFiles::after_repairs(&raw.files, &changes);
        let files = packages.label(describe(&tree, &hashes)?);
        let naming_the_store = match &raw.provenance.workspace {
            Some(workspace) => files_naming(&workspace.0, &tree, &files)?,
            None => Vec::new(),
        };
        let naming_the_prefix = match recipe.project().is_some_and(|own| own.script.is_some()) {
            true => binaries_naming_the_prefix(&tree, &files, raw),
            false => Vec::new(),
        };
        let provenance = Provenance {
            naming_the_prefix,
            naming_the_store,
            repairs: changes.iter().map(told).collect(),
            rules: Some(*RULES),
            patchelf: has_used_patchelf
                .into_inner()
                .then(|| context.tools.patchelf_identity().into()),
            ..Provenance::default()
        };
        store.insert(&recipe.name, key, &tree, files, raw.origins.clone(), provenance)
    }
}

/// No repair can take a path out of a program's own data, so such files are only named.
fn files_naming(folder: &Path, tree: &Path, entries: &[Entry]) -> Result<Vec<String>> {
    let plain = entries.par_iter().filter(|entry| matches!(entry.content, Content::File { .. }));
    let names_it = |entry: &Entry| {
        let found = files::contains(&tree.join(&entry.path), paths::bytes(folder));
        found.map(|is_there| is_there.then(|| show(&entry.path))).transpose()
    };
    plain.filter_map(names_it).collect()
}

/// Each binary with a constant that names something installed, by a prefix that exists nowhere.
fn binaries_naming_the_prefix(tree: &Path, entries: &[Entry], raw: &Installed) -> Vec<String> {
    let start = format!("{INSTALL_PREFIX}/");
    let names_it = |entry: &Entry| {
        let constants = Image::open(&tree.join(&entry.path)).ok()?.constants_from(&start).ok()?;
        let named = constants.iter().find_map(|text| {
            // A list or a format may go on.
            let path = text[start.len()..].split(|byte| b":;% \n\"'".contains(byte)).next()?;
            paths::confine(paths::from_bytes(path)).filter(|path| raw.tree.join(path).exists())
        })?;
        Some(format!("{} ({start}{})", show(&entry.path), show(named)))
    };
    let plain = entries.par_iter().filter(|entry| matches!(entry.content, Content::File { .. }));
    plain.filter_map(names_it).collect()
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
            Ok(Entry::new(path, content))
        })
        .collect()
}

fn exclude_and_fix(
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
    let changes = fix::plan(&Tree::scan(tree, Arch::NATIVE)?, settings);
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
