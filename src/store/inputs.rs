//! What a component is made from. The hash of it is its key; a difference in it is why it rebuilds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::format::digest::Digest;
use crate::format::json::Format;
use crate::format::prose::some_of;
use crate::sys::paths::show;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Facet {
    Recipe,
    Define,
    Variable,
    Package,
    Source,
    Toolchain,
    Need,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    version: Format<1>,
    values: BTreeMap<Facet, BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Reason {
    NeverBuilt,
    /// Nothing has changed, but the store no longer has the result.
    Evicted,
    /// `--clean` was given.
    Clean,
    /// The store's result was built against other versions of these.
    HostChanged {
        files: Vec<String>,
    },
    Damaged {
        cause: String,
    },
    NotFetched {
        source: String,
    },
    /// Its key is not known until this need has been built.
    Waits {
        need: String,
    },
    Changed {
        facet: Facet,
        name: String,
        old: Option<String>,
        new: Option<String>,
        /// For a source: the files that differ.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        files: Vec<String>,
    },
}

impl Inputs {
    pub fn add(&mut self, facet: Facet, name: impl ToString, value: impl ToString) {
        self.values.entry(facet).or_default().insert(name.to_string(), value.to_string());
    }

    pub fn key(&self) -> Digest {
        Digest::of_value(self)
    }

    /// The same inputs without these.
    pub fn without(&self, facet: Facet, names: &[&str]) -> Self {
        let mut rest = self.clone();
        rest.values
            .entry(facet)
            .and_modify(|values| values.retain(|name, _| !names.contains(&&**name)));
        rest
    }

    fn get(&self, facet: Facet, name: &str) -> Option<&String> {
        self.values.get(&facet)?.get(name)
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<Reason> {
        let both = self.values.iter().chain(&earlier.values);
        let names = both.flat_map(|(facet, values)| values.keys().map(|name| (*facet, name)));
        let changed = |(facet, name): (Facet, &String)| {
            let (old, new) = (earlier.get(facet, name).cloned(), self.get(facet, name).cloned());
            (old != new).then(|| Reason::Changed {
                facet,
                name: name.clone(),
                old,
                new,
                files: Vec::new(),
            })
        };
        BTreeSet::from_iter(names).into_iter().filter_map(changed).collect()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (facet, name, old, new, files) = match self {
            Self::NeverBuilt => return f.write_str("it has not been built before"),
            Self::Evicted => return f.write_str("it is no longer in the store"),
            Self::Clean => return f.write_str("--clean uses no earlier result"),
            Self::HostChanged { files } => {
                return write!(f, "what it read of the host has changed: {}", some_of(files, 5));
            }
            Self::Damaged { cause } => return write!(f, "its store entry is damaged: {cause}"),
            Self::NotFetched { source } => return write!(f, "{source} has not been fetched yet"),
            Self::Waits { need } => return write!(f, "it rebuilds if {need} installs other bytes"),
            Self::Changed { facet, name, old, new, files } => (facet, name, old, new, files),
        };
        let subject = match facet {
            Facet::Recipe => "the setting",
            Facet::Define => "the define",
            Facet::Variable => "the variable",
            Facet::Package => "the package",
            Facet::Source => "the source",
            Facet::Toolchain => "the toolchain's",
            Facet::Need => "the need",
        };
        let brief = |value: &str| match value.parse::<Digest>() {
            Ok(digest) => digest.short(),
            Err(_) if value.is_empty() => "empty".into(),
            Err(_) => format!("`{}`", show(value)),
        };
        write!(f, "{subject} {name} ")?;
        match (old, new) {
            _ if !files.is_empty() => {
                write!(f, "changed: {}", some_of(files, 5))
            }
            (Some(old), Some(new)) => write!(f, "changed from {} to {}", brief(old), brief(new)),
            (None, Some(new)) => write!(f, "is new: {}", brief(new)),
            _ => f.write_str("is gone"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_keys_differ_exactly_if_a_reason_names_the_difference() {
        let mut equal = 0;
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [old, new] = [(); 2].map(|()| {
                let mut inputs = Inputs::default();
                for _ in 0..random.usize(..3) {
                    let facet = random.choice([Facet::Define, Facet::Need]).unwrap();
                    let [name, value] = [(); 2].map(|()| random.choice(["", "a"]).unwrap());
                    inputs.add(facet, name, value);
                }
                inputs
            });
            assert_eq!(old.key() == new.key(), new.changes_since(&old).is_empty(), "seed {seed}");
            equal += usize::from(old.key() == new.key());
        }
        assert!((1..500).contains(&equal));
    }
}
