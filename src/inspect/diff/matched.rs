//! Both trees, with their files matched: all that the parts of the comparison read.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::pairs::{Pair, pairs};
use super::side::{Objects, Side};
use crate::model::manifest::Policy;
use crate::model::tree::Object;

/// An array of two holds the old tree's value, then the new tree's.
pub struct Matched<'a> {
    pub sides: [&'a Side; 2],
    pub objects: [Objects<'a>; 2],
    /// The paths whose contents differ.
    pub changed: HashSet<&'a Path>,
    /// The programs and libraries that differ.
    pub pairs: Vec<Pair<'a>>,
    /// The new tree's.
    pub policy: Policy,
    counterparts: [HashMap<&'a Path, Object<'a>>; 2],
}

impl<'a> Matched<'a> {
    pub fn new(sides: [&'a Side; 2], changed: &[&'a Path]) -> Self {
        let objects = sides.map(|side| Objects::of(&side.tree));
        let pairs = pairs(&objects[0], &objects[1], changed);
        let counterparts = [0, 1]
            .map(|side| pairs.iter().rev().map(|pair| (pair[side].path, pair[1 - side])).collect());
        let policy = sides[1].manifest.as_ref().map(|own| own.policy.clone()).unwrap_or_default();
        let changed = changed.iter().copied().collect();
        Self { sides, objects, changed, pairs, policy, counterparts }
    }

    /// What takes the place of a program or library of the old tree.
    pub fn successor(&self, old: &Path) -> Option<Object<'a>> {
        self.counterparts[0].get(old).copied().or_else(|| self.objects[1].at(old))
    }

    pub fn predecessor(&self, new: &Path) -> Option<Object<'a>> {
        self.objects[0].at(new).or_else(|| self.counterparts[1].get(new).copied())
    }
}
