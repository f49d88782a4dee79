//! Loads a tree's files as their users would: each program, and each library from outside.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::model::elf::{Kind, Soname};
use crate::model::loader::{Loader, Mapped, Process, Start};
use crate::model::rocm::{self, Necessity, Open, TreeNames};
use crate::model::tree::{Tree, is_public_folder};
use crate::sys::paths;

/// What each file opens at run time. One of another ROCm goes by its absolute path.
pub type Opens = HashMap<PathBuf, Vec<Open>>;

pub struct Run {
    pub process: Process,
    /// The `dlopen` calls, by their index in the process's loads.
    pub opened: HashMap<usize, Open>,
    /// Optional opens that would end outside the tree: the caller and what it would get.
    pub probes: Vec<(usize, Rc<Mapped>)>,
}

pub fn opens(tree: &Tree) -> Opens {
    opens_offered(tree, &[])
}

/// A file that holds one of `names` opens it, though the tree lacks it.
pub fn opens_offered(tree: &Tree, names: &[Soname]) -> Opens {
    opens_among(tree, &TreeNames::of(tree).offering(names.iter().cloned()))
}

pub fn opens_among(tree: &Tree, names: &TreeNames) -> Opens {
    let objects: Vec<_> = tree.objects().collect();
    let all =
        objects.par_iter().with_max_len(1).map(|own| (own.path, rocm::opens_among(*own, names)));
    all.filter(|(_, opens)| !opens.is_empty()).map(|(path, opens)| (path.into(), opens)).collect()
}

pub fn needed_names(tree: &Tree) -> HashSet<&Soname> {
    tree.objects().flat_map(|object| &object.elf.needs).map(|need| &need.name).collect()
}

/// A library in a private folder may rely on its user's DT_RPATH, so it is opened from outside
/// only if nothing in the tree loads it.
pub fn runs(tree: &Tree, loader: &Loader<'_>, opens: &Opens) -> Vec<Run> {
    let is_public = |path: &Path| is_public_folder(paths::parent(path));
    let needed = needed_names(tree);
    let mut objects: Vec<_> = tree.objects().collect();
    objects.sort_by_cached_key(|object| {
        (object.elf.kind != Kind::Program, needed.contains(&object.name()))
    });

    let mut runs: Vec<Run> = Vec::new();
    let mut loaded: HashSet<(u64, u64)> = HashSet::default();
    for object in objects {
        let is_program = object.elf.kind == Kind::Program;
        if is_program || is_public(object.path) || !loaded.contains(&object.binary.identity) {
            let start = if is_program { Start::Main } else { Start::Opened };
            let Some(run) = run(loader, &tree.root.join(object.path), start, opens) else {
                continue;
            };
            loaded.extend(run.process.objects.iter().map(|mapped| mapped.binary.identity));
            runs.push(run);
        }
    }
    // Opened through a link in another folder, a library has another $ORIGIN.
    for (link, _) in tree.links().filter(|(link, _)| is_public(link)) {
        if let Ok((real, node)) = tree.resolve(link)
            && node.is_library()
            && real.parent() != link.parent()
        {
            runs.extend(run(loader, &tree.root.join(link), Start::Opened, opens));
        }
    }
    runs
}

/// Loads one file, and then all that is opened at run time.
pub fn run(loader: &Loader<'_>, path: &Path, start: Start, opens: &Opens) -> Option<Run> {
    let mut process = Process::start(loader, path, start).ok()?;
    let (mut opened, mut probes) = (HashMap::default(), Vec::new());
    let mut caller = 0;
    while let Some(object) = process.objects.get(caller).cloned() {
        let key =
            object.inside.as_ref().or(object.in_rocm.as_ref().and(object.binary.disk.as_ref()));
        for open in key.and_then(|path| opens.get(path)).into_iter().flatten() {
            let find = |name| Some((name, process.would_find(loader, caller, name)?));
            match open.names.iter().find_map(find) {
                Some((_, found))
                    if open.necessity == Necessity::Optional && found.inside.is_none() =>
                {
                    probes.push((caller, found));
                }
                found => {
                    let name = found.map_or(&open.names[0], |(name, _)| name);
                    opened.insert(process.dlopen(loader, caller, name), open.clone());
                }
            }
        }
        caller += 1;
    }
    Some(Run { process, opened, probes })
}
