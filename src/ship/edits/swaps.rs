//! No file that ships may get another library in place of the one that it loads today.
//!
//! A library may be replaced where it is, and one of the system or of a ROCm by the tree's.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::piece::Piece;
use crate::format::digest::Digest;
use crate::model::elf::{Image, Soname};
use crate::model::host::{Host, View, glibc};
use crate::model::loader::{Loader, Mapped, Process, Start};
use crate::model::rocm;
use crate::model::tree::{Tree, above_hardware_folders, is_public_folder};
use crate::sys::paths::{self, quote, show};
use crate::sys::{Error, Result};

/// `after` is `before` with `pieces` laid over it at the paths `laid`, and without what is dropped.
pub fn refuse(before: &Tree, pieces: &[Piece], laid: &HashSet<&Path>, after: &Tree) -> Result<()> {
    let (here, bare) = (Host::new(None)?, Host::empty(after.arch));
    let shipped = Loader::of_tree(&bare, after);
    let mut check =
        Check { here: &here, shipped, before, after, pieces, laid, passed: HashSet::default() };

    let today = Loader::new(View::new(&here, None, Vec::new()));
    for piece in pieces {
        let copied = Loader::of_tree(&bare, &piece.as_copied);
        for object in piece.as_copied.objects() {
            let Ok((user, _)) = piece.tree.resolve(object.path) else { continue };
            match piece.originals.get(object.path) {
                Some(original) => check.user(&user, Some(piece), &today, original),
                None => check.user(&user, Some(piece), &copied, &piece.tree.root.join(object.path)),
            }
            .map_err(|error| error.context(format_args!("--add {}", show(&piece.source))))?;
        }
    }

    let gone = before.entries().map(|(path, _)| path).filter(|path| after.node(path).is_none());
    let changed: HashSet<Soname> = gone.chain(laid.iter().copied()).map(Soname::of_file).collect();
    let unedited = Loader::of_tree(&bare, before);
    for object in after.objects().filter(|object| !laid.contains(object.path)) {
        if object.elf.needs.iter().any(|need| changed.contains(&need.name)) {
            check.user(object.path, None, &unedited, &before.root.join(object.path))?;
        }
    }
    Ok(())
}

struct Check<'a> {
    here: &'a Host,
    shipped: Loader<'a>,
    before: &'a Tree,
    after: &'a Tree,
    pieces: &'a [Piece],
    laid: &'a HashSet<&'a Path>,
    /// Libraries, each with the place of one that was found to have its bytes.
    passed: HashSet<(PathBuf, PathBuf)>,
}

impl Check<'_> {
    /// The file that ships as `user` is `original` to the loader `today`.
    fn user(
        &mut self,
        user: &Path,
        piece: Option<&Piece>,
        today: &Loader<'_>,
        original: &Path,
    ) -> Result<()> {
        let old = Process::start(today, original, Start::Main);
        let new = Process::start(&self.shipped, &self.after.root.join(user), Start::Main);
        let (Ok(old), Ok(new)) = (old, new) else { return Ok(()) };
        for name in asked_for(&new.objects[0]) {
            let Some(own) = old.would_find(today, 0, &name) else { continue };
            let Some(other) = new.would_find(&self.shipped, 0, &name) else { continue };
            let Some(place) = &other.inside else { continue };
            let home = today.view.inside(&own.opened).or_else(|| self.place_of(&own.opened));
            if home.as_ref().is_some_and(|home| self.is_at(home, place))
                || self.may_stand_in(place, &own, piece, today)
                || self.has_bytes_of(place, &own)?
            {
                continue;
            }
            return Err(swap(user, &own, home.as_deref(), place, self.laid.contains(&**place)));
        }
        Ok(())
    }

    /// Where a library of this machine is in the tree, unless it is dropped.
    fn place_of(&self, file: &Path) -> Option<PathBuf> {
        let mut added = self.pieces.iter().flat_map(|piece| &piece.library_places);
        let added = added.find(|(from, _)| from == file).map(|(_, to)| to.as_path());
        file.strip_prefix(&self.before.root).ok().or(added).map(Into::into)
    }

    /// Variants of a library for newer processors count as that library.
    fn is_at(&self, home: &Path, place: &Path) -> bool {
        let plain = above_hardware_folders(paths::parent(home)).join(paths::name(home));
        [home, &plain]
            .iter()
            .any(|own| self.after.resolve(own).is_ok_and(|(real, _)| real == place))
    }

    fn may_stand_in(
        &self,
        place: &Path,
        own: &Mapped,
        piece: Option<&Piece>,
        today: &Loader<'_>,
    ) -> bool {
        let is_for_all = !self.laid.contains(place) || is_public_folder(paths::parent(place));
        // The system's copy is whichever a machine has, so the tree's is as good.
        if today.system_library(&own.name()).is_some_and(|usual| usual.real == own.real) {
            return is_for_all || piece.is_some_and(|piece| piece.tree.has(place));
        }
        // What was built against one ROCm is meant to run with the tree's.
        let is_beside_a_rocm = || match (piece, &own.inside) {
            _ if own.real.starts_with(&self.before.root) => false,
            (Some(piece), Some(_)) => piece.libraries.iter().any(rocm::is_library),
            _ => {
                let beside = self.here.list_if_open(paths::parent(&own.real));
                rocm::is_in_install(&rocm::installs(self.here), &own.real)
                    || beside.into_iter().any(|path| rocm::is_library(&Soname::of_file(&path)))
            }
        };
        is_for_all && (rocm::is_library(&own.name()) || is_beside_a_rocm())
    }

    fn has_bytes_of(&mut self, place: &Path, own: &Mapped) -> Result<bool> {
        let pair = (own.real.clone(), place.to_owned());
        // What is dropped of a wheel is gone from the disk.
        if self.passed.contains(&pair) || !own.real.exists() {
            return Ok(self.passed.contains(&pair));
        }
        let digest = Digest::of_file(&own.real)?;
        let tree = if self.laid.contains(place) { self.after } else { self.before };
        let is_same = self.pieces.iter().any(|piece| piece.unrepaired.get(place) == Some(&digest))
            || Digest::of_file(&tree.disk(place))? == digest;
        self.passed.extend(is_same.then_some(pair));
        Ok(is_same)
    }
}

/// The libraries that a file links, and those that it may open by name.
fn asked_for(file: &Mapped) -> Vec<Soname> {
    let held = |image: Image| image.may_call_dlopen().ok()?.then(|| image.library_names().ok())?;
    let held = file.binary.disk.as_deref().and_then(|disk| held(Image::open(disk).ok()?));
    let opened = held.into_iter().flatten().filter(|own| own.is_whole).map(|own| own.name);
    let linked = file.elf().needs.iter().map(|need| need.name.clone());
    linked.chain(opened).filter(|name| !glibc::includes(name)).collect()
}

fn swap(user: &Path, own: &Mapped, home: Option<&Path>, place: &Path, is_added: bool) -> Error {
    let (file, word) = (quote(&own.opened), quote(place));
    let help = match home {
        Some(home) => format!(
            "ship its own and keep the other out of its way, or replace it where it is with --drop {0} --add FILE:{0}",
            quote(home)
        ),
        None if is_added => {
            format!("bring its own with --add {file}, or link it against the other")
        }
        None => format!(
            "link it against the tree's, or replace that with --drop {word} --add {file}:{word}"
        ),
    };
    let (user, own, place) = (show(user), show(home.unwrap_or(&own.opened)), show(place));
    Error::new(match home.is_some() || is_added {
        true => format!("{user} loads {own}, and would get another library, {place}"),
        false => format!("{user} loads {own}, and the tree has another {place}"),
    })
    .help(help)
}
