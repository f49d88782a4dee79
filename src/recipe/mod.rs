//! Stack and recipe files, read into a checked graph.

mod builtin;
mod component;
mod file;
mod graph;
mod location;
mod stack;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use builtin::{DEFAULT_STACK, patchelf};
pub use component::{Kind, Project, Recipe};
pub use file::{Compiler, DebugInfo, Place, Requirement, Settings, Value, Word};
pub use location::{Location, Package, PackageFile};
pub use stack::Stack;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] crate::typed::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Something named on the command line.
    #[error("{0}")]
    Usage(String),
}

/// It ends up in folder names and cache keys, so it holds nothing odd.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && name.len() <= 100 && name.chars().all(is_plain) {
            return Ok(Self(name.into()));
        }
        Err(format!("`{}` is not a name: use letters, digits and - _ . +", text.escape_debug()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
