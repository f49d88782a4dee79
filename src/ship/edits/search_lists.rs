//! Where the folders that an added file searches have gone, if their libraries are added too.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::piece::Piece;
use crate::model::host::Host;
use crate::model::loader::tokens;
use crate::model::tree::{Tree, misplaced_folder};
use crate::sys::paths;

/// For each file of `piece` and entry of its RUNPATH, folders of the tree. No piece is repaired yet.
pub fn follow(
    piece: &Piece,
    pieces: &[Piece],
    onto: &Tree,
) -> HashMap<(PathBuf, PathBuf), Vec<PathBuf>> {
    let mut moves: HashMap<&Path, Vec<PathBuf>> = HashMap::default();
    for other in pieces {
        for (from, to) in other.library_places.iter().filter(|(_, to)| other.tree.has(to)) {
            let mut folder = paths::parent(to).to_owned();
            // The repair of a piece knows only what it moves itself.
            if !std::ptr::eq(other, piece)
                && let Some((old, new)) = misplaced_folder(&folder, onto.arch)
            {
                folder = new.iter().chain(folder.iter().skip(old.iter().count())).collect();
            }
            let folders = moves.entry(paths::parent(from)).or_default();
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }

    let (host, mut followed) = (Host::empty(onto.arch), HashMap::default());
    for object in piece.tree.objects() {
        let Some(original) = piece.originals.get(object.path) else { continue };
        for entry in object.elf.search_list().into_iter().flat_map(|list| list.entries()) {
            let folder = tokens::expand(entry, paths::parent(original), &host.glibc);
            if folder.is_absolute()
                && let Ok(real) = folder.canonicalize()
                && !real.starts_with(&onto.root)
                && let Some(folders) = moves.get(&*real)
            {
                followed.insert((object.path.into(), entry.into()), folders.clone());
            }
        }
    }
    followed
}
