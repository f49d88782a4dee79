//! The keys of a suite file, as they are written.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;

use crate::fetch::Place;
use crate::format::json::Format;
use crate::format::pattern::Pattern;
use crate::format::setting::{Settings, Value, Word};
use crate::model::rocm::GpuTarget;
use crate::model::toolchain::requirements::Requirement;
use crate::sys::script;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SuiteFile {
    #[serde(rename = "format")]
    _format: Format<1>,
    #[serde(rename = "description")]
    _description: String,
    pub informational: bool,
    pub gpu: Vec<GpuTarget>,
    /// Seconds for each test.
    pub timeout: Option<NonZeroU32>,
    pub flags: Vec<Value>,
    pub link_flags: Vec<Value>,
    pub env: BTreeMap<VariableName, Value>,
    pub source: Option<Place>,
    pub requires: Vec<Requirement>,
    pub cmake: Vec<Project>,
    pub programs: Vec<Programs>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// Put in front of the names of its tests.
    pub name: Option<Word>,
    pub subdir: Option<Word>,
    pub targets: Vec<Word>,
    pub defines: Settings,
    /// CTest's `-R` and `-E`.
    pub tests: Option<Word>,
    pub exclude: Option<Word>,
    /// Programs in the build folder, which are run instead of CTest's tests.
    pub programs: Vec<Pattern>,
}

/// Source files that are each one program.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Programs {
    pub name: Option<Word>,
    pub files: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub flags: Vec<Value>,
    pub args: Vec<Value>,
    /// What each must print.
    pub expect: Option<String>,
    /// Files from the command line, which are no globs.
    #[serde(skip)]
    pub named: Vec<PathBuf>,
}

/// A name that a shell can export.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(pub String);

impl TryFrom<String> for VariableName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match script::is_variable_name(text.trim()) {
            true => Ok(Self(text.trim().into())),
            false => Err(format!("`{}` is not the name of a variable", text.escape_debug())),
        }
    }
}
