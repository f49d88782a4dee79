//! Several trees as one. Nothing is ever overwritten.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::path::{Path, PathBuf};

use crate::format::listing::{Content, Entry, Mode};
use crate::format::prose::some_of;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

pub struct Part<'root, 'list> {
    pub name: &'list str,
    pub root: &'root Path,
    pub files: Vec<&'list Entry>,
}

/// Every entry in byte order, with the root to copy it from. The first part to install it owns it.
pub fn merge<'a>(parts: &[Part<'a, '_>]) -> Result<Vec<(&'a Path, Entry)>> {
    let mut merged: BTreeMap<&[u8], (&Path, Entry)> = BTreeMap::new();
    for Part { name, root, files } in parts {
        let mut clashes: Vec<(String, PathBuf)> = Vec::new();
        for entry in files {
            match merged.entry(paths::bytes(&entry.path)) {
                Vacant(place) => {
                    _ = place
                        .insert((root, Entry { component: name.to_string(), ..(*entry).clone() }))
                }
                Occupied(mut place) => {
                    let (_, earlier) = place.get_mut();
                    if !unite(&mut earlier.content, &entry.content) {
                        clashes.push((earlier.component.clone(), entry.path.clone()));
                    }
                }
            }
        }
        if let Some((first, _)) = clashes.first() {
            let with_first = clashes.iter().filter(|(owner, _)| owner == first);
            let paths = some_of(with_first.map(|(_, path)| show(path)), 5);
            let conflict = format!("{first} and {name} install different things at {paths}");
            return Err(Error::fault(conflict).help("leave one out with `exclude` in its recipe"));
        }
    }
    Ok(merged.into_values().collect())
}

/// Whether both have the same bytes. `ours` becomes executable if either is.
fn unite(ours: &mut Content, other: &Content) -> bool {
    match (ours, other) {
        (
            Content::File { sha256, mode, .. },
            Content::File { sha256: theirs, mode: their_mode, .. },
        ) => {
            if *their_mode == Mode::Executable {
                *mode = Mode::Executable;
            }
            sha256 == theirs
        }
        (ours, other) => ours == other,
    }
}

/// Moves all of `from` into `to`. Stops at the first path where they differ, and returns it.
pub fn move_into(from: &Path, to: &Path) -> Result<Option<PathBuf>> {
    if to.symlink_metadata().is_err() {
        fs_err::rename(from, to)?;
        return Ok(None);
    }
    match (Content::read(to)?, Content::read(from)?) {
        (Content::Folder, Content::Folder) => {
            for entry in fs_err::read_dir(from)?.collect::<std::io::Result<Vec<_>>>()? {
                if let Some(clash) = move_into(&entry.path(), &to.join(entry.file_name()))? {
                    return Ok(Some(clash));
                }
            }
            Ok(None)
        }
        (mut ours, other) => Ok((!unite(&mut ours, &other)).then(|| to.into())),
    }
}
