//! An existing ROCm, copied into the store so that nothing can write to the original.

use std::path::{Path, PathBuf};

use crate::build::prefix;
use crate::build::source::{Unpacked, merge, package, release_folder};
use crate::fetch::{Index, Purpose};
use crate::format::digest::Digest;
use crate::format::listing::{self, Origin, OriginKind};
use crate::format::setting::Name;
use crate::inspect::fix::{self, Patchelf, Settings};
use crate::model::elf::Arch;
use crate::model::input;
use crate::model::manifest::Manifest;
use crate::model::rocm;
use crate::model::tree::Tree;
use crate::store::{Hashes, Installed, Provenance, Store};
use crate::sys::{Error, Result, files, parallel, paths};

/// Raised when a release imports other bytes from the same files.
const METHOD: u32 = 2;

/// One of the things that `--onto` names, with its hash.
pub enum Piece {
    Folder(Index),
    Archive(PathBuf, Digest),
}

impl Piece {
    /// A folder that holds nothing but `.deb` files stands for those.
    pub fn find_all(store: &Store, named: &[PathBuf]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for path in named {
            let path = path.canonicalize().map_err(files::naming(path))?;
            let inside = files::list(&path)?;
            let is_deb = |file: &PathBuf| file.extension().is_some_and(|end| end == "deb");
            let are_packages = !inside.is_empty() && inside.iter().all(is_deb);
            for path in if are_packages { inside } else { vec![path] } {
                all.push(match path.is_dir() {
                    true => Self::Folder(Index::scan(store, &path, &[], Purpose::Package)?),
                    false => Self::Archive(
                        path.clone(),
                        Hashes::new(store, "--onto").of(&path, &files::open(&path)?.1)?,
                    ),
                });
            }
        }
        Ok(all)
    }

    fn origin(&self) -> Origin {
        let (kind, path, sha256) = match self {
            Self::Folder(index) => (OriginKind::Folder, &index.root, index.digest),
            Self::Archive(path, sha256) => (OriginKind::Archive, path, *sha256),
        };
        Origin::new(kind, paths::name(path).into(), sha256)
    }

    fn unpack(&self, folder: PathBuf) -> Result<Unpacked> {
        let mut unpacked = Unpacked { root: folder, origin: self.origin(), old_roots: Vec::new() };
        match self {
            Self::Folder(index) => {
                let entries = index.files.iter().map(|entry| (index.root.as_path(), entry));
                prefix::write_tree(&unpacked.root, &entries.collect::<Vec<_>>())?;
                unpacked.old_roots.push(index.root.clone());
            }
            Self::Archive(path, _) => {
                package::unpack_file(path, &[], false, &mut unpacked)
                    .map_err(files::naming(path))?;
            }
        }
        step_into_install(&mut unpacked)?;
        if Manifest::read(&unpacked.root)?.is_none() {
            release_folder::move_to_top(&unpacked.root, &mut unpacked.old_roots)
                .map_err(|error| error.context("--onto"))?;
        }
        Ok(unpacked)
    }
}

/// An archive of `/opt`, or of a root, has its ROCm one or two folders down.
fn step_into_install(unpacked: &mut Unpacked) -> Result<()> {
    let in_opt = |folder: &Path| Path::new("/opt").join(paths::name(folder));
    loop {
        let mut inside = files::list(&unpacked.root)?;
        // `/opt/rocm` is a link to the folder beside it.
        inside.retain(|entry| !entry.is_symlink());
        match &inside[..] {
            [only]
                if only.is_dir()
                    && (only.ends_with("opt") || rocm::is_under_opt(&in_opt(only))) =>
            {
                unpacked.root = only.clone();
            }
            _ => break,
        }
    }
    let names = [unpacked.root.as_path(), unpacked.origin.name.as_ref(), "rocm".as_ref()];
    let installs: Vec<_> =
        names.map(in_opt).into_iter().filter(|root| rocm::is_under_opt(root)).collect();
    unpacked.old_roots.extend(installs);
    Ok(())
}

pub fn key(pieces: &[Piece]) -> Digest {
    let digests: Vec<Digest> = pieces.iter().map(|piece| piece.origin().sha256).collect();
    Digest::of_value(&(METHOD, fix::RULES_HASH, digests))
}

/// The store's copy of the pieces as one tree. A tree that `stage` made keeps every byte; any
/// other is made movable, as a prebuilt package is.
pub fn import(
    store: &Store,
    name: &Name,
    pieces: &[Piece],
    patchelf: Patchelf<'_>,
) -> Result<Installed> {
    let scratch = store.scratch()?;
    let tree = scratch.join("tree");
    let unpack = |index: usize, piece: &Piece| piece.unpack(scratch.join(index.to_string()));
    let all = parallel::try_map(pieces, parallel::processors(), unpack)?;
    let (origins, old_roots) = merge(all, &tree, |cause| Error::new(cause).context("--onto"))?;
    if files::list(&tree)?.is_empty() {
        return Err(Error::new("--onto: the tree holds no files"));
    }
    input::require_opened(&tree).map_err(|error| error.context("--onto"))?;
    if Manifest::read(&tree)?.is_none() {
        let settings = Settings { old_roots, ..Settings::default() };
        fix::apply(&tree, &fix::plan(&Tree::scan(&tree, Arch::NATIVE)?, &settings), patchelf)?;
    }
    let entries = listing::describe(&tree)?;
    store.insert(name, key(pieces), &tree, entries, origins, Provenance::default())
}
