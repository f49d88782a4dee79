//! `$ORIGIN`, `$LIB` and `$PLATFORM` in search lists.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::model::host::Glibc;
use crate::sys::paths;

/// What follows the token `name`, if `text` starts with it. `$ORIGINAL` is no token.
fn after<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let text = text.strip_prefix(b"$")?;
    if let Some(braced) = text.strip_prefix(b"{") {
        return braced.strip_prefix(name.as_bytes())?.strip_prefix(b"}");
    }
    let rest = text.strip_prefix(name.as_bytes())?;
    rest.first().is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'_').then_some(rest)
}

/// The way from a file's own folder, if the entry starts there.
pub fn from_origin(entry: &Path) -> Option<&Path> {
    Some(paths::from_bytes(after(paths::bytes(entry), "ORIGIN")?.strip_prefix(b"/")?))
}

pub fn expand(entry: &Path, origin: &Path, glibc: &Glibc) -> PathBuf {
    let values = [
        ("ORIGIN", paths::bytes(origin)),
        ("LIB", glibc.lib.as_bytes()),
        ("PLATFORM", glibc.platform.as_bytes()),
    ];
    let (mut rest, mut result) = (paths::bytes(entry), Vec::new());
    while let Some(dollar) = memchr::memchr(b'$', rest) {
        result.extend_from_slice(&rest[..dollar]);
        let token =
            values.iter().find_map(|(name, value)| Some((*value, after(&rest[dollar..], name)?)));
        let (value, tail) = token.unwrap_or((b"$", &rest[dollar + 1..]));
        result.extend_from_slice(value);
        rest = tail;
    }
    result.extend_from_slice(rest);
    OsString::from_vec(result).into()
}

pub fn split_library_path(list: &OsStr) -> Vec<PathBuf> {
    let entries = list.as_bytes().split(|byte| matches!(byte, b':' | b';'));
    entries.filter(|_| !list.is_empty()).map(|entry| paths::from_bytes(entry).into()).collect()
}

/// Where a search-list entry points, judged by its text alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// This folder of the tree, wherever the tree is.
    Inside(PathBuf),
    Empty,
    Absolute,
    WorkingFolder,
    AboveTree,
}

/// Judges an entry of a file in the tree's folder `folder`.
pub fn target(entry: &Path, folder: &Path) -> Target {
    match after(paths::bytes(entry), "ORIGIN") {
        Some(rest) if folder.as_os_str().is_empty() && rest.first().is_some_and(|c| *c != b'/') => {
            Target::AboveTree
        }
        Some(rest) => {
            let joined = [b"./", paths::bytes(folder), rest].concat();
            paths::confine(paths::from_bytes(&joined)).map_or(Target::AboveTree, Target::Inside)
        }
        None if entry.as_os_str().is_empty() => Target::Empty,
        None if entry.is_absolute() => Target::Absolute,
        None => Target::WorkingFolder,
    }
}

/// The entry that leads from one folder of a tree to another.
pub fn origin_entry(from: &Path, to: &Path) -> PathBuf {
    if from == to { "$ORIGIN".into() } else { Path::new("$ORIGIN").join(paths::relative(from, to)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_from_origin_that_stay_in_the_tree_are_inside() {
        let inside = |folder: &str| Target::Inside(folder.into());
        for (entry, folder, expected) in [
            ("${ORIGIN}/../lib", "bin", inside("lib")),
            ("$ORIGIN-x", "lib", inside("lib-x")),
            ("$ORIGIN-x", "", Target::AboveTree),
            ("$ORIGIN/../../t/lib", "bin", Target::AboveTree),
            ("$ORIGINAL", "bin", Target::WorkingFolder),
            ("/$ORIGIN", "bin", Target::Absolute),
            ("", "bin", Target::Empty),
        ] {
            assert_eq!(target(entry.as_ref(), folder.as_ref()), expected, "{entry}");
        }
    }

    #[test]
    fn the_entry_made_for_a_folder_leads_to_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut folder = || -> PathBuf {
            (0..random.usize(..5)).map(|_| ["lib", "bin", "a b"][random.usize(..3)]).collect()
        };
        for _ in 0..500 {
            let (from, to) = (folder(), folder());
            assert_eq!(target(&origin_entry(&from, &to), &from), Target::Inside(to));
        }
    }
}
