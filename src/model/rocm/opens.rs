//! The libraries that a file opens at run time, which no `ldd` shows.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::facts::{FACTS, KnownOpen, Necessity, is_library};
use crate::model::elf::{Image, Priority, Soname, is_wheel_hash};
use crate::model::host::glibc;
use crate::model::tree::{Object, Tree, is_named_like_a_library, is_public_folder};
use crate::sys::files::MEGABYTE;
use crate::sys::paths;

/// A file with more constants is searched only with cause: it is ROCm's, or libraries were renamed.
const SMALL_CONSTANTS: u64 = 2 * MEGABYTE;

#[derive(Clone, Debug)]
pub struct Open {
    /// Alternatives, the first tried first. Never empty.
    pub names: Vec<Soname>,
    pub necessity: Necessity,
}

/// The ROCm data says who opens what; the caller's own strings say by which exact name.
pub fn opens(object: Object<'_>) -> Vec<Open> {
    opens_among(object, &TreeNames::default())
}

/// Also each name that the file holds of a library that its tree has, by that name or another.
pub fn opens_among(object: Object<'_>, tree: &TreeNames) -> Vec<Open> {
    let notes = object.elf.dlopen_notes.iter().filter(|note| !note.names.is_empty());
    let mut opens: Vec<Open> = notes
        .map(|note| Open {
            names: note.names.clone(),
            necessity: match note.priority {
                Priority::Required => Necessity::Required,
                Priority::Recommended | Priority::Suggested => Necessity::Optional,
            },
        })
        .collect();

    let own = object.name();
    let known: Vec<&KnownOpen> = FACTS
        .opens
        .iter()
        .filter(|known| known.callers.iter().any(|name| name == own.stem()))
        .collect();
    let is_rocm = !known.is_empty() || is_library(&own);
    let is_thorough = !tree.offered.is_empty();
    if !is_rocm && !is_thorough && (tree.stems.is_empty() || glibc::includes(&own)) {
        return opens;
    }
    let read = |disk| {
        let image = Image::open(disk).ok()?;
        let is_worth_it =
            is_rocm || is_thorough || tree.has_renamed || image.constants_size() <= SMALL_CONSTANTS;
        let may_open = !known.is_empty() || (is_worth_it && image.may_call_dlopen().ok()?);
        may_open.then(|| image.library_names().ok())?
    };
    let mut constants = object.binary.disk.as_deref().and_then(read).unwrap_or_default();
    // A sentence that starts with the name is a message, not an argument of dlopen.
    constants.retain(|found| is_named_like_a_library(found.name.as_path()) && found.name != own);
    constants.sort_by(|a, b| b.name.cmp(&a.name));
    let mut add = |stem: &str, necessity| {
        let named = constants.iter().map(|found| &found.name).filter(|name| name.stem() == stem);
        let mut names: Vec<Soname> = named.cloned().collect();
        names.dedup();
        if !names.is_empty() {
            opens.push(Open { names, necessity });
        }
    };
    known.iter().for_each(|known| add(&known.library, known.need));

    // Any other name of a ROCm library that it holds by itself, and neither links nor is.
    let is_opened = |stem: &&String| {
        *stem != own.stem()
            && !known.iter().any(|known| known.library == **stem)
            && !object.elf.needs.iter().any(|need| need.name.stem() == *stem)
            && constants.iter().any(|found| found.is_whole && found.name.stem() == *stem)
    };
    for stem in FACTS.libraries.iter().filter(|_| is_rocm).filter(is_opened) {
        let is_probe =
            FACTS.probed.contains(stem) || FACTS.probed.iter().any(|name| name == own.stem());
        add(stem, if is_probe { Necessity::Optional } else { Necessity::Expected });
    }
    let is_listed = |stem: &str| is_rocm && FACTS.libraries.iter().any(|known| known == stem);
    // The linker may store a name as the end of a longer constant.
    let held = constants.iter().filter(|found| {
        (found.is_whole || tree.offered.contains(&found.name)) && !is_listed(found.name.stem())
    });
    opens.extend(tree.opens(object, held.map(|found| &found.name), &opens));
    opens
}

/// `libnuma` of `libnuma.so.1`, and of the names that AMD's builds and auditwheel give a copy of it.
pub fn original_stem(name: &Soname) -> String {
    let unhashed = name.stem().rsplit_once('-').filter(|(_, end)| is_wheel_hash(end));
    let stem = unhashed.map_or(name.stem(), |(stem, _)| stem);
    stem.strip_prefix(&FACTS.bundled_prefix).map_or_else(|| stem.into(), |own| format!("lib{own}"))
}

/// The libraries that a tree offers to `dlopen`: those in public folders, and renamed copies.
///
/// Most names in a file are probes for what a machine may have. One of these is meant to be found.
#[derive(Default)]
pub struct TreeNames {
    stems: HashSet<String>,
    names: HashSet<Soname>,
    has_renamed: bool,
    offered: HashSet<Soname>,
    expects_rocm: bool,
}

impl TreeNames {
    pub fn of(tree: &Tree) -> Self {
        let mut this = Self { names: tree.providers().into_keys().collect(), ..Self::default() };
        for library in tree.libraries().filter(|library| !glibc::includes(&library.name())) {
            let stem = original_stem(&library.name());
            let is_renamed = stem != library.name().stem();
            this.has_renamed |= is_renamed;
            if is_renamed || is_public_folder(paths::parent(library.path)) {
                this.stems.insert(stem);
            }
        }
        this
    }

    /// Each of these is opened by any caller that holds it, however large that is.
    pub fn offering(mut self, names: impl IntoIterator<Item = Soname>) -> Self {
        self.offered.extend(names);
        self
    }

    /// Of each ROCm library that a caller names, some release is meant to be found.
    pub fn expecting_rocm(mut self) -> Self {
        self.stems.extend(FACTS.libraries.iter().cloned());
        Self { expects_rocm: true, ..self }
    }

    fn opens<'a>(
        &self,
        caller: Object<'_>,
        held: impl Iterator<Item = &'a Soname>,
        stated: &[Open],
    ) -> Vec<Open> {
        let mut by_stem: BTreeMap<String, Vec<Soname>> = BTreeMap::new();
        // A constant with colons is a list of choices.
        for name in held.flat_map(|text| text.as_bytes().split(|byte| *byte == b':')) {
            let name = Soname::from_bytes(name);
            by_stem.entry(original_stem(&name)).or_default().push(name);
        }
        by_stem.remove(&original_stem(&caller.name()));
        for name in stated.iter().flat_map(|open| &open.names) {
            by_stem.remove(&original_stem(name));
        }
        by_stem.retain(|stem, names| {
            // A file that links a library holds its name to find that copy again, or for a message.
            let is_meant = self.stems.contains(stem)
                && !FACTS.probed.contains(stem)
                && !FACTS.never_opened.contains(stem)
                && !caller.elf.needs.iter().any(|need| need.name.stem() == stem);
            // What supports several releases of ROCm holds names that this one does not have.
            let is_for_other_release = !self.expects_rocm
                && FACTS.libraries.contains(stem)
                && !names.iter().any(|name| self.names.contains(name));
            (is_meant && !is_for_other_release)
                || names.iter().any(|name| self.offered.contains(name) && !caller.elf.links(name))
        });
        let open = |mut names: Vec<Soname>| {
            names.sort_by_key(|name| !self.names.contains(name));
            Open { names, necessity: Necessity::Expected }
        };
        by_stem.into_values().map(open).collect()
    }
}

/// The component that installs a library, by the library's name without `.so`.
pub fn component_of(stem: &str) -> Option<&'static str> {
    FACTS.opens.iter().find(|known| known.library == stem).map(|known| &*known.component)
}

/// Each caller with a library that it looks for and can do without.
pub fn optional_opens() -> impl Iterator<Item = (&'static str, &'static str)> {
    let optional = FACTS.opens.iter().filter(|known| known.need == Necessity::Optional);
    optional.flat_map(|known| known.callers.iter().map(|caller| (&**caller, &*known.library)))
}
