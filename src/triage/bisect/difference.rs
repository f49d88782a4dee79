//! What differs between two trees, in units that can be swapped, and the mixes of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::files::{Files, Item};
use crate::build::onto::FOREIGN;
use crate::format::listing::Content;
use crate::model::elf::Soname;
use crate::model::manifest::Manifest;
use crate::model::tree::is_named_like_a_library;
use crate::sys::grouped;
use crate::sys::paths::{self, show};

pub struct Difference<'a> {
    pub good: &'a Files,
    pub bad: &'a Files,
    pub units: Vec<Unit>,
}

pub struct Unit {
    pub name: String,
    pub is_component: bool,
    /// Those that differ.
    pub paths: Vec<PathBuf>,
}

/// What the files of one unit have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Owner<'a> {
    Component(&'a str),
    /// `libx` for `libx.so`, `libx.so.2` and `libx.so.2.8`, in any folder.
    Library(String),
    /// One program, all headers, or the other files of one folder.
    Place(&'a Path),
}

impl<'a> Difference<'a> {
    pub fn new(good: &'a Files, bad: &'a Files) -> Self {
        let mut this = Self { good, bad, units: Vec::new() };
        let all = BTreeSet::from_iter(good.items.keys().chain(bad.items.keys()));
        let changed = (all.into_iter().map(PathBuf::as_path))
            .filter(|path| good.content(path) != bad.content(path) && !this.is_implied(path));
        let units = grouped(changed.map(|path| (this.owner(path), path)));
        this.units = units.into_iter().map(|(owner, paths)| this.unit(owner, paths)).collect();
        this
    }

    /// A folder that only one tree has comes and goes with what is in it.
    fn is_implied(&self, path: &Path) -> bool {
        [(self.good, self.bad), (self.bad, self.good)].iter().any(|(own, other)| {
            let mut after = own.items.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
            after.next().is_some_and(|(next, _)| next.starts_with(path))
                && other.content(path).is_none()
        })
    }

    fn owner(&self, path: &'a Path) -> Owner<'a> {
        let sides = [self.bad, self.good];
        // Where one tree has a folder and the other a link or a file, all of it goes as one.
        let is_leaf = |path: &&Path| {
            sides.iter().any(|side| side.content(path).is_some_and(|own| *own != Content::Folder))
        };
        let path = path.ancestors().filter(is_leaf).last().unwrap_or(path);
        let listed =
            sides.into_iter().filter_map(|side| side.items.get(path)?.in_manifest.as_ref());
        let mut components = listed.map(|entry| entry.component.as_str());
        let folder = paths::parent(path);
        match components.find(|name| !name.is_empty() && *name != FOREIGN) {
            Some(name) => Owner::Component(name),
            None if is_named_like_a_library(path) => {
                Owner::Library(Soname::of_file(path).stem().into())
            }
            None if folder.file_name().is_none() || folder.ends_with("bin") => Owner::Place(path),
            None => {
                let headers = folder.ancestors().find(|above| above.ends_with("include"));
                Owner::Place(headers.unwrap_or(folder))
            }
        }
    }

    fn unit(&self, owner: Owner<'_>, paths: Vec<&Path>) -> Unit {
        let is_component = matches!(owner, Owner::Component(_));
        let name = match owner {
            Owner::Component(name) => name.into(),
            Owner::Library(stem) => {
                library_name(self.bad, &stem).or(library_name(self.good, &stem)).unwrap_or(stem)
            }
            Owner::Place(place) => {
                let has_all = |above: &&Path| paths.iter().all(|path| path.starts_with(above));
                show(paths[0].ancestors().find(has_all).unwrap_or(place))
            }
        };
        Unit { name, is_component, paths: paths.into_iter().map(Into::into).collect() }
    }

    /// The good tree, with the units `chosen` of the bad one.
    pub fn mix(&self, chosen: &[usize]) -> Files {
        let mut items = self.good.items.clone();
        items.retain(|path, _| !self.is_implied(path));
        for path in chosen.iter().flat_map(|unit| &self.units[*unit].paths) {
            match self.bad.items.get(path) {
                Some(item) => items.insert(path.clone(), item.clone()),
                None => items.remove(path),
            };
        }
        let above = items.keys().flat_map(|path| path.ancestors().skip(1));
        let absent = BTreeSet::from_iter(above.filter(|folder| !items.contains_key(*folder)));
        let folders = absent.into_iter().filter_map(|folder| {
            let item = self.good.items.get(folder).or(self.bad.items.get(folder))?;
            Some((folder.to_owned(), item.clone()))
        });
        items.extend(Vec::from_iter(folders));
        Files { manifest: self.manifest(chosen, &items), items }
    }

    /// The command may be `stage test` or `stage verify`, which read it.
    fn manifest(&self, chosen: &[usize], items: &BTreeMap<PathBuf, Item>) -> Option<Manifest> {
        let (good, bad) = (self.good.manifest.as_ref()?, self.bad.manifest.as_ref()?);
        let is_chosen = |name: &str| chosen.iter().any(|unit| self.units[*unit].name == name);
        let kept = good.components.iter().filter(|one| !is_chosen(&one.name));
        let taken = bad.components.iter().filter(|one| is_chosen(&one.name));
        let mut files = Vec::from_iter(items.values().filter_map(|item| item.in_manifest.clone()));
        files.sort_by(|a, b| paths::bytes(&a.path).cmp(paths::bytes(&b.path)));
        let mut policy = good.policy.clone();
        policy.overlay(bad.policy.clone());
        let components = kept.chain(taken).cloned().collect();
        Some(Manifest { components, policy, files, ..Manifest::default() })
    }

    /// Whether the bad tree's `from` has a link to files of `to`, or to a folder that has some.
    pub fn links_to(&self, from: usize, to: usize) -> bool {
        let mut targets =
            self.units[from].paths.iter().filter_map(|path| match self.bad.content(path)? {
                Content::Link { target } => paths::confine(&paths::parent(path).join(target)),
                _ => None,
            });
        targets.any(|target| self.units[to].paths.iter().any(|path| path.starts_with(&target)))
    }

    pub fn names(&self, units: &[usize]) -> Vec<String> {
        units.iter().map(|unit| self.units[*unit].name.clone()).collect()
    }
}

/// The shortest of its names that has a version, which is nearly always its SONAME.
fn library_name(files: &Files, stem: &str) -> Option<String> {
    let names = files.items.keys().filter(|path| paths::name(path).starts_with(stem));
    let names =
        names.filter(|path| is_named_like_a_library(path)).map(|path| Soname::of_file(path));
    let best = (names.filter(|name| name.stem() == stem))
        .min_by_key(|name| (name.major().is_none(), name.as_bytes().len()));
    best.map(|name| name.to_string())
}
