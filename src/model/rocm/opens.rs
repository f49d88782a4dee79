//! The libraries that a file opens at run time, which no `ldd` shows.

use super::facts::{FACTS, KnownOpen, Necessity, is_library};
use crate::model::elf::{Image, Priority, Soname};
use crate::model::tree::{Object, is_named_like_a_library};

#[derive(Clone, Debug)]
pub struct Open {
    /// Alternatives, the first tried first. Never empty.
    pub names: Vec<Soname>,
    pub necessity: Necessity,
}

/// The ROCm data says who opens what; the caller's own strings say by which exact name.
pub fn opens(object: Object<'_>) -> Vec<Open> {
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
    if known.is_empty() && !is_library(&own) {
        return opens;
    }
    let read = |disk| {
        let image = Image::open(disk).ok()?;
        (!known.is_empty() || image.may_call_dlopen().ok()?).then(|| image.library_names().ok())?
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
    for stem in FACTS.libraries.iter().filter(is_opened) {
        let is_probe =
            FACTS.probed.contains(stem) || FACTS.probed.iter().any(|name| name == own.stem());
        add(stem, if is_probe { Necessity::Optional } else { Necessity::Expected });
    }
    opens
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
