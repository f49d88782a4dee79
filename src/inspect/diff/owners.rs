//! Which component a path belongs to.

use std::path::Path;

use foldhash::HashMap;

use super::pairs::Pair;
use super::side::{Objects, Side};

/// `None` for a path that no manifest gives to a component.
pub type Owner<'a> = Option<&'a str>;

pub struct Owners<'a> {
    sides: [&'a Side; 2],
    objects: [&'a Objects<'a>; 2],
    /// For each tree, where its programs and libraries are in the other.
    counterparts: [HashMap<&'a Path, &'a Path>; 2],
}

impl<'a> Owners<'a> {
    pub fn new(sides: [&'a Side; 2], objects: [&'a Objects<'a>; 2], pairs: &[Pair<'a>]) -> Self {
        let counterparts = [0, 1]
            .map(|side| pairs.iter().map(|pair| (pair[side].path, pair[1 - side].path)).collect());
        Self { sides, objects, counterparts }
    }

    fn recorded(&self, side: usize, path: &Path) -> Owner<'a> {
        let component = &self.sides[side].recorded(path)?.component;
        (!component.is_empty()).then_some(component)
    }

    /// `side` is 0 for the old tree and 1 for the new. What that tree's manifest does not list
    /// goes by the other's, where a library may have another file name.
    pub fn of(&self, side: usize, path: &Path) -> Owner<'a> {
        self.recorded(side, path).or_else(|| self.recorded(1 - side, path)).or_else(|| {
            self.sides[1 - side].manifest.as_ref()?;
            let object = self.objects[side].at(path)?;
            self.recorded(1 - side, self.counterparts[side].get(object.path)?)
        })
    }

    /// By the new tree if that has the path, and otherwise by the old.
    pub fn of_either(&self, path: &Path) -> Owner<'a> {
        self.of(usize::from(self.sides[1].tree.node(path).is_some()), path)
    }
}
