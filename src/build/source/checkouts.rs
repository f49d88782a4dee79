//! A stack's sources on disk, and the files of them that a project sees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;

use super::leftovers::{self, Ages};
use crate::build::patch::{Files, Patch, PatchError};
use crate::build::recipe::{Edits, Recipe, RevFrom, Stack};
use crate::fetch::{Checkout, FetchError, Fetcher, Index, Location, Purpose, git};
use crate::format::digest::Digest;
use crate::format::listing::{self, Content, Entry, OriginKind};
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::format::setting::{Name, Word};
use crate::store::Describe;
use crate::sys::paths::show;
use crate::sys::progress::Event;
use crate::sys::{Blame, Error, Result, files};

/// Each source is fetched once, so the components of a monorepo share one checkout.
pub struct Checkouts<'a> {
    stack: &'a Stack,
    fetched: HashMap<&'a Name, OnceLock<Result<Checkout>>>,
}

/// The files of one source that a project reads, with its patches applied.
#[derive(Debug)]
pub struct SourceFiles {
    /// The checkout, which is never written to.
    pub root: PathBuf,
    /// Each folder before its contents.
    pub files: Vec<Entry>,
    pub digest: Digest,
    /// Whether a user's checkout has other files than its commit.
    pub is_dirty: bool,
    /// The hashes of the patches that a user's checkout did not need.
    pub skipped: Vec<Digest>,
    /// How to date the copy for a script. CMake builds elsewhere, and needs no order.
    pub ages: Option<Ages>,
    /// The files of a user's folder that a script does not get, though they may be inputs.
    pub left_out: Vec<PathBuf>,
    /// The folder of the store that holds the patched files, and which they are.
    patched_root: PathBuf,
    patched: BTreeSet<PathBuf>,
}

impl<'a> Checkouts<'a> {
    pub fn new(stack: &'a Stack) -> Self {
        Self { stack, fetched: stack.sources.keys().map(|name| (name, OnceLock::new())).collect() }
    }

    pub fn get(&self, fetcher: &Fetcher<'_>, name: &Name) -> Result<&Checkout, &Error> {
        self.fetched[name].get_or_init(|| self.fetch(fetcher, name)).as_ref()
    }

    fn fetch(&self, fetcher: &Fetcher<'_>, name: &Name) -> Result<Checkout> {
        let mut location = self.stack.sources[name].clone();
        let options = self.stack.source_options.get(name).cloned().unwrap_or_default();
        if let (Location::Git { rev, .. }, Some(from)) = (&mut location, &options.rev_from) {
            *rev = self.revision(fetcher, from)?;
            tracing::debug!("{name}: {} of {} names the revision {rev}", from.file.0, from.source);
        }
        fetcher.checkout(&location, &self.parts_read(name)).map_err(|error| match (error.find(), &location) {
            (Some(FetchError::Failed { .. }), Location::Deb { .. }) => {
                let day = self.stack.debian_snapshot.map(|day| format!(" from {day}"));
                let upstream = options.upstream.as_deref().unwrap_or("upstream's release tag");
                error.help(format!(
                    "Debian drops a file once a newer version replaces it. Either\n    \
                     set STAGE_DEB_MIRROR to a snapshot of Debian's archive{}, the folder above `pool`, or\n    \
                     check out {upstream} and pass --source {name}=PATH",
                    day.unwrap_or_default()
                ))
            }
            _ => error,
        })
    }

    /// The paths of a source that any component reads; none means all.
    fn parts_read(&self, name: &Name) -> Vec<PathBuf> {
        let projects = self.stack.components.iter().filter_map(Recipe::project);
        let lists: Vec<_> = projects.filter_map(|project| project.reads.get(name)).collect();
        match lists.iter().any(|parts| parts.is_empty()) {
            true => Vec::new(),
            false => lists.into_iter().flatten().cloned().collect(),
        }
    }

    fn revision(&self, fetcher: &Fetcher<'_>, from: &RevFrom) -> Result<String> {
        let holder = self.get(fetcher, &from.source).map_err(Error::clone)?;
        let path = holder.root.join(&from.file.0);
        let revision = Word::try_from(files::read_edited_text(&path, 1000)?);
        let bad = |cause| Error::new(cause).context(format!("the revision in {}", show(&path)));
        Ok(revision.map_err(bad)?.0)
    }

    /// What `git describe` prints in a source. `None` if it fails there, as in an archive.
    pub fn describe(
        &self,
        fetcher: &Fetcher<'_>,
        question: &Describe,
        renew_tags: bool,
    ) -> Result<Option<String>> {
        let checkout = self.get(fetcher, &question.source).map_err(Error::clone)?;
        match (&self.stack.sources[&question.source], &checkout.commit) {
            (Location::Git { url, rev, .. }, Some(commit)) => {
                let (url, commit) =
                    git::holder_of(fetcher, url, commit, &checkout.root, &question.folder)?;
                git::describe(fetcher, &url, [rev, &commit], &question.words, renew_tags)
            }
            (Location::Folder(_), _) => {
                // The build may have made the folder that it asks in.
                let folder = checkout.root.join(&question.folder);
                let folder = folder.ancestors().find(|folder| folder.is_dir());
                Ok(folder.and_then(|folder| git::folder::describe(folder, &question.words)))
            }
            _ => Ok(None),
        }
    }

    /// The files that a component's project reads, from each of its sources.
    pub fn read_by(
        &self,
        fetcher: &Fetcher<'_>,
        recipe: &'a Recipe,
    ) -> Result<Vec<(&'a Name, SourceFiles)>> {
        let Some(project) = recipe.project() else { return Ok(Vec::new()) };
        let read = |(name, parts): (&'a Name, &Vec<PathBuf>)| {
            let checkout = self.get(fetcher, name).map_err(Error::clone)?;
            let index = Index::scan(fetcher.store, &checkout.root, parts, Purpose::Source)?;
            let of_user = checkout.commit.as_ref().filter(|_| checkout.kind == OriginKind::Folder);
            let is_dirty =
                |commit: &String| git::folder::is_dirty(fetcher.store, &index, parts, commit);
            let is_dirty = of_user.map_or(Ok(false), is_dirty)?;
            let (Index { root, files, digest }, (skipped, ages, left_out, patched_root, patched)) =
                (index, Default::default());
            let mut source = SourceFiles {
                root,
                files,
                digest,
                is_dirty,
                skipped,
                ages,
                left_out,
                patched_root,
                patched,
            };
            let may_have_leftovers =
                project.script.is_some() && checkout.kind == OriginKind::Folder;
            if may_have_leftovers {
                source.left_out = leftovers::leave_out(&source.root, &mut source.files);
            }
            let Edits { exclude, patches } = &project.edits[name];
            if may_have_leftovers || !exclude.is_empty() || !patches.is_empty() {
                source.files.retain(|entry| !Pattern::any(exclude, &entry.path));
                source.left_out.retain(|path| !Pattern::any(exclude, path));
                let changed =
                    patched_files(fetcher, recipe, checkout, patches, &mut source.skipped)?;
                source.overlay(fetcher, &changed)?;
                source.digest = listing::digest_of(&source.files);
            }
            if project.script.is_some() {
                let SourceFiles { root, files, patched, .. } = &source;
                source.ages = Some(Ages::read(root, files, patched, may_have_leftovers)?);
            }
            if checkout.kind == OriginKind::Git {
                refuse_lfs_pointers(name, &source)?;
            }
            Ok((name, source))
        };
        project.reads.iter().map(read).collect()
    }
}

/// Names the files that were left out among `sought`, whose paths start with their source's name.
pub fn missed(sources: &[(&Name, SourceFiles)], sought: &[String]) -> Option<String> {
    let is_sought = |name: &Name, path: &Path| {
        sought.binary_search(&show(Path::new(name.as_str()).join(path))).is_ok()
    };
    let missed = sources.iter().flat_map(|(name, source)| {
        let own = source.left_out.iter().filter(|path| is_sought(name, path));
        own.map(|path| show(source.root.join(path)))
    });
    Some(some_of(missed, 5)).filter(|names| !names.is_empty()).map(|names| {
        format!("the script looked for {names}, which its copy lacks, as a fresh clone would")
    })
}

/// A pointer would be built or installed in place of the file that it stands for.
fn refuse_lfs_pointers(name: &Name, source: &SourceFiles) -> Result<()> {
    const START: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:";
    let is_pointer = |(root, entry): &(&Path, &Entry)| {
        // Only the digits of its `size` line vary in length.
        matches!(entry.content, Content::File { size: 126..=138, .. })
            && files::read(&root.join(&entry.path), 200).is_ok_and(|text| text.starts_with(START))
    };
    let pointers: Vec<_> =
        source.entries().filter(is_pointer).map(|(_, entry)| show(&entry.path)).collect();
    if pointers.is_empty() {
        return Ok(());
    }
    let message =
        format!("stage does not fetch Git LFS files, and {name} has {}", some_of(pointers, 3));
    Err(Error::new(message).help(format!(
        "clone it with git-lfs and pass --source {name}=PATH, or `exclude` these files from the source"
    )))
}

/// The files that `patches` change. A user's folder may have some of the patches already.
fn patched_files(
    fetcher: &Fetcher<'_>,
    recipe: &Recipe,
    checkout: &Checkout,
    patches: &[Patch],
    skipped: &mut Vec<Digest>,
) -> Result<Files> {
    let before = Files::read(&checkout.root, patches)?;
    let mut after = before.clone();
    if checkout.kind == OriginKind::Folder {
        for patch in after.apply_missing(patches).map_err(advise)? {
            let (component, root) = (&recipe.name, show(&checkout.root));
            let note = format!("{component}: skipped {}, which {root} has already", patch.name);
            (fetcher.progress)(Event::Note(&note));
            skipped.push(patch.digest);
        }
    } else {
        patches.iter().try_for_each(|patch| after.apply(patch)).map_err(advise)?;
    }
    after.0.retain(|path, file| before.0.get(path) != Some(file));
    Ok(after)
}

/// Applies patches to unpacked packages.
pub fn patch_tree(tree: &Path, patches: &[Patch]) -> Result<()> {
    let mut all = Files::read(tree, patches)?;
    patches.iter().try_for_each(|patch| all.apply(patch)).map_err(advise)?;
    all.write(tree)
}

fn advise(error: Error) -> Error {
    let help = match error.find() {
        Some(PatchError::Applied(_)) => "remove it from `patches`",
        _ => "make the patch again for this version, or remove it from `patches`",
    };
    error.help(help).blaming(Blame::Subject)
}

impl SourceFiles {
    /// Each entry, with the root to read it from.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.files.iter().map(|entry| (self.root_of(&entry.path), entry))
    }

    pub fn root_of(&self, path: &Path) -> &Path {
        if self.patched.contains(path) { &self.patched_root } else { &self.root }
    }

    /// Lays `changed` over the files. Only those are copied, however large the checkout is.
    fn overlay(&mut self, fetcher: &Fetcher<'_>, changed: &Files) -> Result<()> {
        if changed.0.is_empty() {
            return Ok(());
        }
        let id = format!("patched-{}", changed.digest());
        self.patched_root = fetcher.keep_checkout(&id, |folder| {
            files::make_folder(folder).and_then(|()| changed.write(folder))
        })?;
        let mut by_path: BTreeMap<PathBuf, Entry> =
            self.files.drain(..).map(|entry| (entry.path.clone(), entry)).collect();
        by_path.retain(|path, _| !changed.0.contains_key(path));
        for entry in listing::describe(&self.patched_root)? {
            if entry.content != Content::Folder {
                self.patched.insert(entry.path.clone());
            }
            let path = show(&entry.path);
            let replaced = by_path.insert(entry.path.clone(), entry);
            if replaced.is_some_and(|replaced| replaced.content != Content::Folder) {
                return Err(Error::fault(format!("cannot patch below {path}: it is not a folder")));
            }
        }
        self.files = by_path.into_values().collect();
        Ok(())
    }
}
