//! A compile at run time as a bundle stores it, and the facts of `recipes/evidence.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::model::elf::Soname;
use crate::sys::paths;

/// Stands for the tree in an option.
pub const PREFIX: &str = "@PREFIX@";

/// comgr's actions from the program's input to a code object, or to the one that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compile {
    pub steps: Vec<Step>,
    pub failure: Option<Failure>,
}

/// One of comgr's actions. Names are those of `recipes/evidence.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub action: String,
    pub language: String,
    pub isa: String,
    pub options: Vec<String>,
    pub device_libraries: bool,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub kind: String,
    pub name: String,
    /// `None` if the program supplied it.
    pub from: Option<Produced>,
}

/// A result of an earlier step. Both count from 0, `index` among the results of one kind.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Produced {
    pub step: usize,
    pub index: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub action: String,
    /// The line that comgr printed, if any names the cause.
    pub cause: Option<String>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cause = self.cause.as_deref().unwrap_or("comgr gave no reason");
        write!(f, "{}: {}", paths::show(&self.action), paths::show(cause))
    }
}

/// Within a compile's folder.
pub fn step_folder(step: usize) -> PathBuf {
    format!("step-{}", step + 1).into()
}

impl Input {
    /// Within its step's folder, as in comgr's own. `None` for a name that leads out of that.
    pub fn place(&self) -> Option<PathBuf> {
        let is_header = matches!(&*self.kind, "include" | "precompiled-header");
        let name = paths::confine(Path::new(self.name.trim_start_matches('/')))?;
        let is_plain = !self.name.contains(char::is_control) && !name.as_os_str().is_empty();
        is_plain.then(|| Path::new(if is_header { "include" } else { "input" }).join(name))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub built_in_kernels: Vec<String>,
    pub translator_options: Vec<String>,
    pub clang_line: Vec<String>,
    pub translator_line: String,
    pub generate_code: Vec<String>,
    pub features: BTreeMap<String, String>,
    pub kinds: Names,
    numbers: Vec<Numbers>,
    pub allowed: Allowed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Numbers {
    first_major: u32,
    pub languages: Names,
    pub actions: Names,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Allowed {
    pub alone: Vec<String>,
    pub never: Vec<String>,
    pub with_value: Vec<String>,
    pub llvm: Vec<String>,
}

/// The values of one of comgr's enumerations.
#[derive(Deserialize)]
pub struct Names(BTreeMap<String, u64>);

impl Names {
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    pub fn name(&self, number: u64) -> String {
        let known = self.0.iter().find(|(_, own)| **own == number);
        known.map_or_else(|| format!("unknown-{number}"), |(name, _)| name.clone())
    }
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../recipes/evidence.toml");
    toml::from_str(text).expect("recipes/evidence.toml is valid")
});

/// Those of the comgr in the file `disk`.
pub fn numbers(disk: &Path) -> &'static Numbers {
    let major = Soname::of_file(disk).major().and_then(|digits| digits.parse::<u32>().ok());
    let fits = |numbers: &&Numbers| major.is_none_or(|own| own >= numbers.first_major);
    FACTS.numbers.iter().find(fits).expect("the last numbers are for any version")
}
