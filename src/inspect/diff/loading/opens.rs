//! The `dlopen` calls that are tried on a tree.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::inspect::verify::survey::{self, Opens};
use crate::model::elf::{Image, Soname};
use crate::model::rocm::{self, Necessity, Open};
use crate::model::tree::{Object, Tree, is_named_like_a_library};
use crate::sys::grouped;

/// Those that `verify` is sure of, and one for each library with one of `stems` that a caller of
/// `dlopen` names. A wrong guess does no harm here: it counts only if it worked in the old tree.
pub fn of(tree: &Tree, stems: &HashSet<&str>) -> Opens {
    let mut opens = survey::opens(tree);
    // The survey follows no optional call that leaves the tree, and here that is a change.
    for open in opens.values_mut().flatten().filter(|open| open.necessity == Necessity::Optional) {
        open.necessity = Necessity::Expected;
    }
    let callers: Vec<_> = tree.objects().filter(|one| !rocm::is_library(&one.name())).collect();
    let named: Vec<_> = callers.par_iter().map(|caller| names(tree, *caller, stems)).collect();
    for (caller, names) in callers.iter().zip(named).filter(|(_, names)| !names.is_empty()) {
        let own = opens.entry(caller.path.into()).or_default();
        for (stem, names) in grouped(names.into_iter().map(|name| (name.stem().to_owned(), name))) {
            if own.iter().all(|known| known.names[0].stem() != stem) {
                own.push(Open { names, necessity: Necessity::Expected });
            }
        }
    }
    opens
}

fn names(tree: &Tree, caller: Object<'_>, stems: &HashSet<&str>) -> Vec<Soname> {
    let read = || {
        let image = Image::open(&tree.disk(caller.path)).ok()?;
        image.may_call_dlopen().ok()?.then(|| image.library_names().ok())?
    };
    let own = caller.name();
    let is_opened = |name: &Soname| {
        is_named_like_a_library(name.as_path())
            && stems.contains(name.stem())
            && name.stem() != own.stem()
            && !caller.elf.links(name)
    };
    let found = read().unwrap_or_default().into_iter().map(|found| found.name);
    let mut names: Vec<Soname> = found.filter(is_opened).collect();
    names.sort_by(|a, b| b.cmp(a));
    names
}
