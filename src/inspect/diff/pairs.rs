//! Which program or library of the new tree takes the place of each one of the old.
//!
//! A library's file name holds its version, so paths alone do not tell.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::side::Objects;
use crate::model::elf::{Kind, Soname, is_wheel_hash};
use crate::model::tree::Object;
use crate::sys::paths;

pub type Pair<'a> = [Object<'a>; 2];

/// `changed` are the paths that differ. Each object of the old tree is in one pair at most.
pub fn pairs<'a>(old: &Objects<'a>, new: &Objects<'a>, changed: &[&Path]) -> Vec<Pair<'a>> {
    let (mut pairs, mut paired) = (Vec::new(), HashSet::default());
    let is_changed: HashSet<&Path> = changed.iter().copied().collect();
    let mut same_name: Vec<Pair<'a>> =
        changed.iter().filter_map(|path| Some([old.at(path)?, new.at(path)?])).collect();
    // When `libx.so` turns to `libx.so.2` and `libx.so.1` stays, nothing has been replaced.
    same_name.retain(|[a, b]| a.name() == b.name() || is_changed.contains(a.path));
    same_name.sort_by_key(|[a, b]| (a.path != b.path, a.name() != b.name()));
    pairs.extend(same_name.into_iter().filter(|[a, _]| paired.insert(a.path)));

    let taken: HashSet<&Path> = pairs.iter().map(|[_, b]| b.path).collect();
    let left = |side: &Objects<'a>, used: &HashSet<&Path>| -> Vec<Object<'a>> {
        let is_left = |path| is_changed.contains(path) && !used.contains(path);
        side.tree.objects().filter(|object| is_left(object.path)).collect()
    };
    let (mut gone, mut added) = (left(old, &paired), left(new, &taken));
    for (by_family, in_one_folder) in [(false, true), (false, false), (true, true), (true, false)] {
        let key = |object: &Object<'a>| {
            let name = object.name();
            let name = if by_family { Soname::new(family(&name)) } else { name };
            (
                name,
                object.elf.kind == Kind::Library,
                in_one_folder.then(|| paths::parent(object.path)),
            )
        };
        let mut candidates: HashMap<_, Vec<Object<'a>>> = HashMap::default();
        added.into_iter().rev().for_each(|one| candidates.entry(key(&one)).or_default().push(one));
        gone.retain(|one| {
            let successor = candidates.get_mut(&key(one)).and_then(Vec::pop);
            pairs.extend(successor.map(|successor| [*one, successor]));
            successor.is_none()
        });
        added = candidates.into_values().flatten().collect();
        added.sort_by_key(|object| object.path);
    }
    pairs
}

/// A name without the version, or the hash that auditwheel adds: `libLLVM` of `libLLVM-15.so.1`.
fn family(name: &Soname) -> &str {
    let mut stem = name.stem();
    while let Some((head, tail)) = stem.rsplit_once('-') {
        if !is_wheel_hash(tail) && !tail.starts_with(|c: char| c.is_ascii_digit()) {
            break;
        }
        stem = head;
    }
    stem
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_has_no_version_or_hash() {
        for (name, expected) in [
            ("libLLVM-15.so.1", "libLLVM"),
            ("libLLVM.so.19.1", "libLLVM"),
            ("libLLVM-20git.so", "libLLVM"),
            ("libnuma-e1b7940b.so.1.0.0", "libnuma"),
            ("libhsa-runtime64.so.1", "libhsa-runtime64"),
            ("libhiprtc-builtins.so.6", "libhiprtc-builtins"),
            ("clang-19", "clang"),
        ] {
            assert_eq!(family(&Soname::new(name)), expected);
        }
    }
}
