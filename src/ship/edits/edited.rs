//! Laying the additions over a scanned tree, and dropping files from it.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::addition::Addition;
use super::piece::Piece;
use super::{record, search_lists, swaps, wheel};
use crate::format::listing::{Content, Entry, Mode, SBOM};
use crate::format::pattern::Pattern;
use crate::inspect::fix::{self, Patchelf, Settings};
use crate::inspect::verify::Options;
use crate::model::elf::Soname;
use crate::model::manifest::{self, Manifest, Policy};
use crate::model::tree::{Node, Tree, is_public_folder, misplaced_folder};
use crate::report::{self, Finding, RuleId, Severity};
use crate::ship::selection::{Brought, forget_absent, retain};
use crate::sys::paths::{self, quote, show};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, files};

const ELSEWHERE: &str = "give it another place, as PATH:DEST";

#[derive(Clone, Debug, Default)]
pub struct Edits {
    pub add: Vec<Addition>,
    pub drop: Vec<Pattern>,
}

#[derive(Clone, Serialize)]
pub struct Added {
    #[serde(serialize_with = "report::lossy")]
    pub source: PathBuf,
    /// Of the file, or of the folder that takes its contents. Empty for the top of the tree.
    #[serde(serialize_with = "report::lossy")]
    pub place: PathBuf,
    pub component: String,
}

/// The tree from which a selection is made.
pub struct Edited {
    pub tree: Tree,
    pub added: Vec<Added>,
    pub brought: Brought,
    /// The scratch folders that are laid over the tree's.
    pub overlays: Vec<PathBuf>,
    /// How to verify it.
    pub options: Options,
    has_dropped: bool,
    _scratch: Option<Scratch>,
}

impl Edited {
    /// Says of each error that files were left out, which may be its cause.
    pub fn explain(&self, findings: Vec<Finding>) -> Vec<Finding> {
        let explain = |finding: Finding| match finding.severity {
            Severity::Error if self.has_dropped => {
                finding.detail("this is without what `--drop` leaves out")
            }
            _ => finding,
        };
        findings.into_iter().map(explain).collect()
    }
}

fn about(source: &Path) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("--add {}", show(source)))
}

impl Edits {
    /// Copies go to a new folder in `spare`.
    pub fn apply(
        &self,
        mut tree: Tree,
        options: &Options,
        spare: &Path,
        patchelf: Patchelf<'_>,
    ) -> Result<Edited> {
        let (mut added, mut brought, mut overlays) = (Vec::new(), Brought::default(), Vec::new());
        let mut options = Options { originals: Some(HashMap::default()), ..options.clone() };
        let has_dropped = !self.drop.is_empty();
        if self.add.is_empty() && !has_dropped {
            let _scratch = None;
            return Ok(Edited { tree, added, brought, overlays, options, has_dropped, _scratch });
        }
        let (scratch, before) = (Scratch::new(spare)?, tree.clone());
        let manifest = Manifest::read(&tree.root)?;
        let stated = manifest.as_ref().map(|own| own.policy.clone()).unwrap_or_default();
        let policy = options.policy_over(stated);

        let pieces = self.pieces(&tree, &policy, &scratch, patchelf)?;
        let owned = self.lay_over(&mut tree, &pieces)?;
        let laid: HashSet<&Path> = owned.iter().flatten().map(PathBuf::as_path).collect();
        if has_dropped {
            retain(&mut tree, |path, _| laid.contains(path) || !self.drops(path));
            let (left, added) = (tree.providers(), pieces.iter().flat_map(|own| &own.libraries));
            options.dropped = before.providers().into_keys().chain(added.cloned()).collect();
            options.dropped.retain(|name| !left.contains_key(name));
            let all = pieces.iter().map(|piece| &piece.as_copied).chain([&before]);
            let all = all.flat_map(Tree::entries).map(|(path, _)| path);
            options.dropped_paths = all.filter(|path| !tree.has(path)).map(Into::into).collect();
        }

        wheel::refuse_two_versions(&tree, &laid)?;

        let mut manifest = match manifest {
            None if pieces.is_empty() => None,
            None => {
                let own = tree.entries().map(|(path, _)| path).filter(|own| !laid.contains(own));
                Some(record::first_manifest(&tree, own.collect())?)
            }
            stated => stated,
        };
        if let Some(manifest) = &mut manifest {
            for (piece, paths) in pieces.iter().zip(&owned) {
                // A link to a file that is dropped has gone with it.
                let paths =
                    paths.iter().map(PathBuf::as_path).filter(|own| tree.node(own).is_some());
                let component = record::add(manifest, piece, paths.collect())?;
                let (source, place) = (piece.source.clone(), piece.place.clone());
                brought.sources.push(source.clone());
                brought.paths.extend(piece.tree.entries().map(|(path, _)| path.to_owned()));
                added.push(Added { source, place, component });
                overlays.push(piece.tree.root.clone());
            }
            let relinked = scratch.join("relinked");
            reach_added(&mut tree, manifest, &laid, policy, &relinked, patchelf)?;
            if has_dropped {
                self.forget_dropped(manifest, &before, &tree);
            }
            lay_manifest(&mut tree, manifest, &scratch.join("records"))?;
        }
        swaps::refuse(&before, &pieces, &laid, &tree)?;
        options.originals = Some(pieces.into_iter().flat_map(|piece| piece.originals).collect());
        Ok(Edited { tree, added, brought, overlays, options, has_dropped, _scratch: Some(scratch) })
    }

    fn drops(&self, path: &Path) -> bool {
        Pattern::any(&self.drop, path) && !Path::new(manifest::PATH).starts_with(path)
    }

    /// The additions, ready to load from `tree`.
    fn pieces(
        &self,
        tree: &Tree,
        policy: &Policy,
        scratch: &Scratch,
        patchelf: Patchelf<'_>,
    ) -> Result<Vec<Piece>> {
        let copy = |(index, addition): (usize, &Addition)| {
            Piece::copy(addition, tree, &scratch.join(index.to_string()))
                .map_err(about(&addition.source))
        };
        let mut pieces = self.add.iter().enumerate().map(copy).collect::<Result<Vec<_>>>()?;
        let mut unused: Vec<&Pattern> = self.drop.iter().collect();
        let mut leave_out = |piece: &mut Piece| {
            unused.retain(|pattern| piece.is_one_file() || !matches_any(pattern, &piece.tree));
            piece.leave_out(&self.drop)
        };
        pieces.iter_mut().try_for_each(&mut leave_out)?;

        // A library that is added by name wins over one that only lies in an added folder.
        let mut ranked = Vec::from_iter(&pieces);
        ranked.sort_by_key(|piece| piece.is_one_file());
        let others = library_folders(ranked.iter().map(|piece| &piece.tree).chain([tree]));
        let public = others.iter().filter(|(_, folder)| is_public_folder(folder));
        let offered: Vec<Soname> = public.map(|(name, _)| name.clone()).collect();
        let followed =
            Vec::from_iter(pieces.iter().map(|own| search_lists::follow(own, &pieces, tree)));
        for (piece, followed) in pieces.iter_mut().zip(followed) {
            let source = piece.source.clone();
            // A build names the tree, and its own folder, by their absolute paths.
            let mut old_roots = vec![tree.root.clone()];
            old_roots.extend(source.canonicalize().ok().filter(|_| piece.place == Path::new("")));
            let (policy, others) = (policy.clone(), Some(others.clone()));
            let settings = Settings {
                policy,
                others,
                old_roots,
                offered: offered.clone(),
                followed,
                keeps_old_paths: true,
                ..Settings::default()
            };
            (piece.check_processor().and_then(|()| piece.repair(&settings, patchelf)))
                // Again, so that a glob can name a file where it was or where it ends up.
                .and_then(|()| leave_out(piece))
                .map_err(about(&source))?;
        }
        link_aliases(&mut pieces)?;
        match unused.into_iter().find(|pattern| !matches_any(pattern, tree)) {
            Some(pattern) => Err(Error::new(format!("--drop {pattern} matches nothing")).help(
                "globs start at the top of the tree; `*` stays within a folder, and `**` crosses folders",
            )),
            None => Ok(pieces),
        }
    }

    /// Returns the paths that each piece has filled.
    fn lay_over(&self, tree: &mut Tree, pieces: &[Piece]) -> Result<Vec<Vec<PathBuf>>> {
        let mut owned: Vec<Vec<PathBuf>> = Vec::new();
        let mut owners: HashMap<&Path, &Piece> = HashMap::default();
        for piece in pieces {
            let mut own = Vec::new();
            for (path, node) in piece.tree.entries() {
                let rival = owners.get(path);
                if path == Path::new(manifest::PATH) || path == Path::new(SBOM) {
                    let error = Error::new(format!("stage writes {} itself", show(path)));
                    let help =
                        if piece.is_one_file() { ELSEWHERE } else { "add --drop share/stage" };
                    return Err(about(&piece.source)(error.help(help)));
                } else if tree.node(path).is_none() {
                } else if rival.is_none() && self.drops(path) {
                    if !matches!(node, Node::Folder) {
                        let below: Vec<PathBuf> =
                            tree.below(path).map(|own| own.0.into()).collect();
                        below.iter().for_each(|path| _ = tree.unset(path));
                    }
                } else if is_same(tree, &piece.tree, path)? {
                    continue;
                } else {
                    return Err(about(&piece.source)(clash(path, piece, rival.copied())));
                }
                tree.take_from(&piece.tree, path);
                owners.insert(path, piece);
                own.push(path.to_owned());
            }
            owned.push(own);
        }
        Ok(owned)
    }

    /// A file that was lost before stays listed, so that the rule `manifest` reports it.
    fn forget_dropped(&self, manifest: &mut Manifest, before: &Tree, after: &Tree) {
        manifest.files.retain(|Entry { path, .. }| {
            after.node(path).is_some() || (before.node(path).is_none() && !self.drops(path))
        });
        // An exception for files that are left out would be a warning wherever the tree goes.
        let is_orphan = |path: &Pattern| matches_any(path, before) && !matches_any(path, after);
        manifest.policy.exceptions.retain(|exception| !is_orphan(&exception.path));
        forget_absent(manifest);
    }
}

/// A library that is added under several names ships once, under the longest.
fn link_aliases(pieces: &mut [Piece]) -> Result<()> {
    let file_of = |piece: &Piece| {
        let same = pieces.iter().filter(|other| piece.is_alias_of(other)).chain([piece]);
        let longest =
            same.map(|own| &own.place).max_by_key(|place| (paths::bytes(place).len(), *place));
        longest.filter(|place| **place != piece.place).cloned()
    };
    let files = Vec::from_iter(pieces.iter().map(file_of));
    let mut links = pieces.iter_mut().zip(files).filter_map(|(piece, file)| Some((piece, file?)));
    links.try_for_each(|(piece, file)| piece.become_link(&file))
}

fn matches_any(pattern: &Pattern, tree: &Tree) -> bool {
    tree.entries().any(|(path, _)| pattern.matches(path))
}

/// The folder of each library. Of several trees the last wins.
fn library_folders<'a>(trees: impl Iterator<Item = &'a Tree>) -> HashMap<Soname, PathBuf> {
    let mut folders = HashMap::default();
    for tree in trees {
        let by_soname = tree.libraries().map(|library| (library.name(), library.path));
        let by_name = tree.providers().into_iter().map(|(name, places)| (name, places[0]));
        // A repair moves the misplaced ones to `lib`, which is assumed of any that is not listed.
        let in_place =
            by_soname.chain(by_name).filter(|own| misplaced_folder(own.1, tree.arch).is_none());
        folders.extend(in_place.map(|(name, path)| (name, paths::parent(path).to_owned())));
    }
    folders
}

fn is_same(one: &Tree, other: &Tree, path: &Path) -> Result<bool> {
    Ok(Content::read(&one.disk(path))? == Content::read(&other.disk(path))?)
}

fn clash(path: &Path, piece: &Piece, rival: Option<&Piece>) -> Error {
    let (place, word) = (show(path), quote(path));
    match rival {
        Some(rival) => Error::new(format!("{place} also comes from --add {}", show(&rival.source)))
            .help(match (piece.is_one_file(), rival.is_one_file()) {
                (true, true) => ELSEWHERE.into(),
                (false, false) => format!(
                    "leave out both with --drop {word}, and --add the one to ship, if any; or {ELSEWHERE}"
                ),
                _ => format!("{ELSEWHERE}, or ship only the single file with --drop {word}"),
            }),
        None => {
            Error::new(format!("the tree has another {place}")).help(match piece.is_one_file() {
                true => format!("{ELSEWHERE}, or replace the tree's with --drop {word}"),
                false => format!(
                    "{ELSEWHERE}; or leave out both with --drop {word}, and --add the one to ship"
                ),
            })
        }
    }
}

/// Gives a RUNPATH to each file of the tree that needs an added library and would not find it.
fn reach_added(
    tree: &mut Tree,
    manifest: &mut Manifest,
    laid: &HashSet<&Path>,
    policy: Policy,
    scratch: &Path,
    patchelf: Patchelf<'_>,
) -> Result<()> {
    let names: HashSet<Soname> = laid.iter().map(|path| Soname::of_file(path)).collect();
    let users = tree.objects().filter(|object| {
        !laid.contains(object.path) && object.elf.needs.iter().any(|own| names.contains(&own.name))
    });
    let users: HashSet<&Path> = users.map(|object| object.path).collect();
    if users.is_empty() {
        return Ok(());
    }
    let policy = Policy { allow_host: Some(Vec::new()), ..policy };
    let settings = Settings { policy, select: vec![RuleId::Runpath], ..Settings::default() };
    let mut changes = fix::plan(tree, &settings);
    changes.retain(|change| users.contains(&*change.path));
    for path in changes.iter().map(|change| &change.path) {
        let mode =
            if files::is_executable(&tree.disk(path)) { Mode::Executable } else { Mode::Plain };
        fs_err::create_dir_all(scratch.join(paths::parent(path)))?;
        files::copy(&tree.disk(path), &scratch.join(path), mode.bits())?;
    }
    fix::apply(scratch, &changes, patchelf)?;
    for path in changes.iter().map(|change| &change.path) {
        // A file that differs from the manifest must go on differing.
        let was = Content::read(&tree.disk(path))?;
        if let Some(entry) = manifest.entry(path).filter(|entry| entry.content == was).cloned() {
            manifest.insert(Entry { content: Content::read(&scratch.join(path))?, ..entry });
        }
        tree.replace_file(path, &scratch.join(path));
    }
    Ok(())
}

fn lay_manifest(tree: &mut Tree, manifest: &Manifest, scratch: &Path) -> Result<()> {
    files::write(&scratch.join(manifest::PATH), manifest.text().as_bytes(), 0o644)?;
    let records = Tree::scan(scratch, tree.arch)?;
    for (path, node) in records.entries() {
        if !matches!(node, Node::Folder) || tree.node(path).is_none() {
            tree.take_from(&records, path);
        } else if !matches!(tree.node(path), Some(Node::Folder)) {
            return Err(Error::new(format!(
                "{} must be a folder, to hold the manifest",
                show(path)
            )));
        }
    }
    Ok(())
}
