//! One difference between two trees that says more than "this file changed".

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::format::prose::some_of;

/// The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Impact {
    /// Something that worked with the old tree is known to fail with the new one.
    Breaking,
    /// It can break programs outside the tree, or on some machines.
    Risky,
    Note,
}

impl Impact {
    pub fn name(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::Risky => "risky",
            Self::Note => "note",
        }
    }
}

/// Changes of one impact are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Removed,
    Soname,
    Symbols,
    SymbolVersions,
    Unresolved,
    Dlopen,
    GpuTargets,
    ExecuteBit,
    Script,
    Finding,
    Glibc,
    Libstdcxx,
    Edited,
    Moved,
    Needs,
    Runpath,
    Origin,
    Patch,
    Define,
    Incremental,
    Owner,
    License,
    Settings,
    Image,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub impact: Impact,
    pub kind: Kind,
    /// Empty for a change to a component as a whole.
    #[serde(serialize_with = "crate::report::lossy")]
    pub path: PathBuf,
    pub message: String,
    /// What only the old tree has, and what only the new one has: names, targets or a version.
    pub old: Vec<String>,
    pub new: Vec<String>,
    /// The files of the new tree that still use what is gone.
    pub uses: Vec<Use>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Use {
    /// A symbol, or a library's name.
    pub name: String,
    pub by: Vec<String>,
}

/// What one part of the comparison found.
#[derive(Default)]
pub struct Differences {
    pub changes: Vec<Change>,
    /// What could not be compared, and why.
    pub not_checked: Vec<String>,
}

impl Differences {
    pub fn add(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.not_checked.extend(other.not_checked);
    }
}

impl Change {
    pub fn new(impact: Impact, kind: Kind, path: impl AsRef<Path>, message: String) -> Self {
        let path = path.as_ref().into();
        Self { impact, kind, path, message, old: Vec::new(), new: Vec::new(), uses: Vec::new() }
    }

    pub fn between(
        self,
        old: impl IntoIterator<Item = String>,
        new: impl IntoIterator<Item = String>,
    ) -> Self {
        Self { old: old.into_iter().collect(), new: new.into_iter().collect(), ..self }
    }
}

/// What only `old` has, and what only `new` has, each in its own order.
pub fn difference(old: &[String], new: &[String]) -> (Vec<String>, Vec<String>) {
    let only = |these: &[String], others: &[String]| {
        let others: foldhash::HashSet<&String> = others.iter().collect();
        these.iter().filter(|item| !others.contains(item)).cloned().collect()
    };
    (only(old, new), only(new, old))
}

/// "gained a, b, and lost c", with up to `most` items after each verb. `None` if there are no items.
pub fn clauses<const N: usize>(parts: [(&str, &[String]); N], most: usize) -> Option<String> {
    let stated = parts.into_iter().filter(|(_, items)| !items.is_empty());
    let clauses = stated.map(|(verb, items)| format!("{verb} {}", some_of(items, most)));
    clauses.reduce(|first, second| format!("{first}, and {second}"))
}
