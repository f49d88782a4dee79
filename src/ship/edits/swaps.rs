//! An added file must not get another library of the tree in place of the one that it was built with.

use std::path::Path;

use super::piece::Piece;
use crate::format::digest::Digest;
use crate::model::elf::Soname;
use crate::model::host::{Host, View, glibc};
use crate::model::loader::{Loader, Mapped, Process, Start, Step};
use crate::model::rocm;
use crate::model::tree::Tree;
use crate::sys::paths::{self, quote, show};
use crate::sys::{Error, Result};

/// `tree` has all of `pieces` laid over it.
pub fn refuse(piece: &Piece, pieces: &[Piece], tree: &Tree) -> Result<()> {
    let (here, bare) = (Host::new(None)?, Host::empty(tree.arch));
    let (today, shipped) =
        (Loader::new(View::new(&here, None, Vec::new())), Loader::of_tree(&bare, tree));
    let source = piece.source.canonicalize()?;
    for object in piece.tree.objects() {
        let Some(original) = piece.originals.get(object.path) else { continue };
        let Ok(before) = Process::start(&today, original, Start::Main) else { continue };
        let Ok(after) = Process::start(&shipped, &tree.root.join(object.path), Start::Main) else {
            continue;
        };
        for load in before.loads.iter().filter(|load| load.by == 0 && !glibc::includes(&load.name))
        {
            // The system's copy is whichever a machine has, so the tree's is as good.
            let is_chosen = |step| !matches!(step, Step::Cache | Step::Default);
            if let Some(own) = load.found().map(|index| &before.objects[index])
                && load.attempts.last().is_some_and(|attempt| is_chosen(attempt.step))
                && !own.real.starts_with(&tree.root)
                && !own.real.starts_with(&source)
                && let Some(place) = after.named(&load.name).and_then(|other| other.inside.as_ref())
                && !pieces.iter().any(|added| added.tree.has(place))
                && !is_of_a_rocm(&here, own)
                && Digest::of_file(&own.real)? != Digest::of_file(&tree.disk(place))?
            {
                return Err(swap(object.path, &own.real, place));
            }
        }
    }
    Ok(())
}

/// What was built against one ROCm is meant to run with the tree's.
fn is_of_a_rocm(host: &Host, library: &Mapped) -> bool {
    let neighbours = || host.list_if_open(paths::parent(&library.real));
    rocm::is_library(&library.name())
        || rocm::is_in_install(&rocm::installs(host), &library.real)
        || neighbours().into_iter().any(|path| rocm::is_library(&Soname::of_file(&path)))
}

fn swap(user: &Path, own: &Path, place: &Path) -> Error {
    let cause =
        format!("{} loads {}, and the tree has another {}", show(user), show(own), show(place));
    let (own, place) = (quote(own), quote(place));
    Error::new(cause).help(format!(
        "link it against the tree's, or replace that with --drop {place} --add {own}:{place}"
    ))
}
