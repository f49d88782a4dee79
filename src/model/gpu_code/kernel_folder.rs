//! The folders of kernels and data that the math libraries read from beside themselves.

use std::path::{Path, PathBuf};

use super::facts::{FACTS, KnownFolder};
use crate::model::tree::{Node, Object, Tree};
use crate::sys::paths;

#[derive(Clone, Debug)]
pub struct KernelFolder {
    /// The library that reads it.
    pub library: PathBuf,
    /// The paths by which the library reaches it. Empty if the folder is missing.
    pub ways: Vec<PathBuf>,
    pub(super) known: &'static KnownFolder,
}

impl KernelFolder {
    /// Each folder that a library of the tree reads, or needs and lacks.
    pub fn all(tree: &Tree) -> Vec<Self> {
        let of_library = |library: Object<'_>| {
            let name = library.name();
            let known = FACTS.folders.iter().find(|known| known.library == name.stem())?;
            let disk = tree.disk(library.path);
            let this =
                Self { library: library.path.into(), ways: ways(tree, library, known), known };
            let reads_none =
                || known.unless.as_ref().and_then(|b| b.matches(&disk, "")) == Some(true);
            let is_needed = || (this.is_required() && !reads_none()) || this.is_lost(tree);
            (!this.ways.is_empty() || is_needed()).then_some(this)
        };
        tree.libraries().filter_map(of_library).collect()
    }

    /// Whether the library fails on a GPU for which the folder has nothing.
    pub fn is_required(&self) -> bool {
        !self.known.index.is_empty()
    }

    /// Where the library looks first.
    pub fn usual_place(&self) -> PathBuf {
        let place = paths::parent(&self.library).join(&self.known.places[0]);
        paths::confine(&place).unwrap_or(place)
    }

    /// The CMake option that chooses the library's GPUs.
    pub fn option(&self) -> Option<&'static str> {
        self.known.option.as_deref()
    }

    /// Whether the folder is missing, and the library has no kernels without it.
    pub fn is_lost(&self, tree: &Tree) -> bool {
        let mut builds = self.known.needed_by.iter().filter(|_| self.ways.is_empty());
        builds.any(|build| build.matches(&tree.disk(&self.library), "") == Some(true))
    }
}

/// A library starts from the folder that it was opened in, which may be that of a link to it.
fn ways(tree: &Tree, library: Object<'_>, known: &KnownFolder) -> Vec<PathBuf> {
    let is_name = |link: &&Path| {
        paths::name(link).starts_with(&known.library)
            && tree.resolve(link).is_ok_and(|(real, _)| real == library.path)
    };
    let names = [library.path].into_iter().chain(tree.links().map(|link| link.0).filter(is_name));
    let mut places = names.flat_map(|name| known.places.iter().map(move |place| (name, place)));
    let folders = |(name, place): (&Path, &String)| {
        let mut found = expand(tree, paths::parent(name), place);
        found.retain(|way| matches!(tree.resolve(way), Ok((_, Node::Folder))));
        (!found.is_empty()).then_some(found)
    };
    places.find_map(folders).unwrap_or_default()
}

/// The paths below `folder` that exist and match `pattern`, each part of which may have one `*`.
pub(super) fn expand(tree: &Tree, folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for part in pattern.split('/') {
        let step = |way: PathBuf| -> Vec<PathBuf> {
            let Some((start, end)) = part.split_once('*') else { return vec![way.join(part)] };
            let Ok((real, _)) = tree.resolve(&way) else { return Vec::new() };
            let children = tree.below(&real).filter(|(path, _)| paths::parent(path) == real);
            let fits = |name: &&str| name.strip_prefix(start).is_some_and(|n| n.ends_with(end));
            children.map(|(path, _)| paths::name(path)).filter(fits).map(|n| way.join(n)).collect()
        };
        found = found.into_iter().flat_map(step).filter(|way| tree.has(way)).collect();
    }
    found
}
