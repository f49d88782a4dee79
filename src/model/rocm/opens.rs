//! The libraries that a file opens at run time, which no `ldd` shows.

use serde::Deserialize;

use super::FACTS;
use crate::model::elf::{Image, Priority, Soname};
use crate::model::tree::{Object, is_named_like_a_library};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Necessity {
    Required,
    /// A miss is survived, at the cost of a feature.
    Expected,
    Optional,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    callers: Vec<String>,
    library: String,
    need: Necessity,
    component: String,
}

#[derive(Clone, Debug)]
pub struct Open {
    /// Alternatives, the first tried first. Never empty.
    pub names: Vec<Soname>,
    pub necessity: Necessity,
    /// The component that supplies it, if it is ROCm's.
    pub component: Option<&'static str>,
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
            component: None,
        })
        .collect();

    let own = object.name();
    let is_caller = |known: &&Known| known.callers.iter().any(|caller| caller == own.stem());
    for known in FACTS.opens.iter().filter(is_caller) {
        let start = format!("{}.so", known.library);
        let read = |disk| Image::open(disk).and_then(|image| image.constants_from(&start)).ok();
        let constants = object.binary.disk.as_deref().and_then(read).unwrap_or_default();
        let mut names: Vec<Soname> =
            constants.iter().map(|name| Soname::from_bytes(name)).collect();
        // A sentence that starts with the name is a message, not an argument of dlopen.
        names.retain(|name| is_named_like_a_library(name.as_path()) && *name != own);
        names.sort_by(|a, b| b.cmp(a));
        if !names.is_empty() {
            opens.push(Open { names, necessity: known.need, component: Some(&known.component) });
        }
    }
    opens
}

/// Each caller with a library that it looks for and can do without.
pub fn optional_opens() -> impl Iterator<Item = (&'static str, &'static str)> {
    let optional = FACTS.opens.iter().filter(|known| known.need == Necessity::Optional);
    optional.flat_map(|known| known.callers.iter().map(|caller| (&**caller, &*known.library)))
}
