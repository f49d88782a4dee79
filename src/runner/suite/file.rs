//! The keys of a suite file, as they are written.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::fetch::Place;
use crate::format::json::Format;
use crate::format::pattern::Pattern;
use crate::format::setting::{Settings, Value, Word};
use crate::model::rocm::GpuTarget;
use crate::model::toolchain::requirements::Requirement;
use crate::report::verdict::Status;
use crate::sys::script;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SuiteFile {
    #[serde(rename = "format")]
    _format: Format<1>,
    #[serde(rename = "description")]
    _description: String,
    pub informational: bool,
    /// One test at a time, with all GPUs.
    pub serial: bool,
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
    pub script: Vec<Script>,
    pub lit: Vec<Lit>,
    pub known_failures: Vec<KnownFailure>,
}

impl SuiteFile {
    /// Whether a test may want files of the source once it has been built.
    pub fn may_read_source(&self) -> bool {
        let mut values =
            self.programs.iter().flat_map(|group| &group.args).chain(self.env.values());
        !(self.cmake.is_empty() && self.lit.is_empty())
            || values.any(|value| value.0.contains("@SOURCE@"))
    }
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
    /// For each of those.
    pub args: Vec<Value>,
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
    /// The folder of the source in which its paths start.
    #[serde(skip)]
    pub within: PathBuf,
    /// Folders in which lit has the first choice. With any, the group may be empty.
    #[serde(skip)]
    pub left_to_lit: Vec<PathBuf>,
}

/// Folders that are each one test.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub name: Option<Word>,
    pub folders: Vec<FolderGlob>,
    #[serde(default)]
    pub exclude: Vec<Pattern>,
    /// Shell text.
    pub build: Option<String>,
    pub run: String,
    pub expect: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lit {
    pub name: Option<Word>,
    pub subdir: PathBuf,
    /// lit's own, such as `--param`.
    pub args: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    /// A test's whole name, in which `*` is any text.
    pub test: String,
    pub reason: String,
    /// How it fails. Without this, any way will do.
    pub status: Option<Status>,
}

impl KnownFailure {
    pub fn names(&self, test: &str) -> bool {
        let pattern = self.test.trim();
        let Some((first, others)) = pattern.split_once('*') else { return pattern == test };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let rest = test.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let found = |rest| {
            middle.split('*').try_fold(rest, |rest: &str, piece| Some(rest.split_once(piece)?.1))
        };
        rest.and_then(found).is_some()
    }
}

/// Unlike a [`Pattern`], it does not take the folders inside one that matches. `.` is the top.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct FolderGlob {
    pub text: String,
    matcher: Option<GlobMatcher>,
}

impl FolderGlob {
    /// The top is the empty path.
    pub fn matches(&self, folder: &Path) -> bool {
        match &self.matcher {
            Some(matcher) => {
                !folder.as_os_str().is_empty() && matcher.is_match(folder) && self.shows(folder)
            }
            None => folder.as_os_str().is_empty(),
        }
    }

    /// As in a shell, a hidden folder is matched only where the dot is written.
    fn shows(&self, folder: &Path) -> bool {
        let dots = self.text.split(['/', '{', ',']).filter(|piece| piece.starts_with('.'));
        folder.iter().filter(|part| part.as_encoded_bytes().starts_with(b".")).count()
            <= dots.count()
    }

    /// Whether it goes on below a linked folder. As in a shell, `**` does not.
    pub fn leads_through(&self, link: &Path) -> bool {
        let Some((end, _)) = self.text.match_indices('/').nth(link.iter().count() - 1) else {
            return false;
        };
        let start = &self.text[..end];
        // A start that is no glob ends inside braces, and may lead anywhere.
        !start.contains("**")
            && Self::try_from(start.to_owned()).ok().is_none_or(|start| start.matches(link))
    }
}

impl TryFrom<String> for FolderGlob {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        if written.trim().trim_end_matches('/') == "." {
            return Ok(Self { text: ".".into(), matcher: None });
        }
        let text = String::from(Pattern::try_from(written)?);
        let glob = GlobBuilder::new(&text).literal_separator(true).build();
        let matcher = Some(glob.map_err(|error| error.to_string())?.compile_matcher());
        Ok(Self { text, matcher })
    }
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
