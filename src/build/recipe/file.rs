//! The keys of `stack.toml` and of a recipe, as they are written.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fetch::Place;
use crate::fetch::resolve::AptSource;
use crate::format::digest::Digest;
use crate::format::json::Format;
use crate::format::pattern::Pattern;
use crate::format::setting::{Name, Settings, Word};
use crate::model::manifest::{Exception, Policy};
use crate::model::toolchain::requirements::Requirement;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct StackFile {
    #[serde(rename = "format")]
    _format: Format<1>,
    #[serde(rename = "description")]
    _description: String,
    pub extends: Option<Word>,
    pub debug_info: Option<DebugInfo>,
    pub rpath: Option<bool>,
    pub debian_snapshot: Option<Word>,
    pub apt: Vec<AptSource>,
    pub sources: BTreeMap<Name, Source>,
    pub cmake: SharedCmake,
    pub verify: Policy,
    pub requires: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SharedCmake {
    pub defines: Settings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DebugInfo {
    #[default]
    None,
    LineTables,
    Full,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RecipeFile {
    #[serde(rename = "format")]
    _format: Format<1>,
    #[serde(rename = "description")]
    _description: String,
    pub inherit: bool,
    pub version: Option<Word>,
    pub license: Option<Word>,
    pub needs: Vec<Name>,
    pub provides: Vec<Pattern>,
    pub owns: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub build_only: Vec<Pattern>,
    pub keep_opt: Option<bool>,
    pub links: BTreeMap<Word, Word>,
    pub exceptions: Vec<Exception>,
    pub requires: Vec<Requirement>,
    pub patches: Vec<Word>,
    pub source: Option<Source>,
    pub script: Option<String>,
    pub cmake: Option<CmakeTable>,
    pub packages: Vec<Package>,
}

/// `[source]` of a recipe, or `[sources.NAME]` of a stack.
///
/// Repeats the keys of [`Place`]: serde cannot refuse unknown keys beside flattened ones.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    pub from: Option<Name>,
    pub subdir: Option<Word>,
    pub uses: Vec<Word>,
    pub also: BTreeMap<Name, Vec<Word>>,
    pub exclude: Vec<Pattern>,
    pub patches: Vec<Word>,
    pub upstream: Option<Word>,
    pub rev_from: Option<RevFrom>,
    path: Option<Word>,
    git: Option<Word>,
    url: Option<Word>,
    deb: Option<Word>,
    rev: Option<Word>,
    sha256: Option<Digest>,
}

/// A file of another source that holds this one's revision.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevFrom {
    pub source: Name,
    pub file: Word,
}

impl Source {
    /// `None` if it does not say where the source is.
    pub fn take_place(&mut self) -> Option<Place> {
        let (path, git, url) = (self.path.take(), self.git.take(), self.url.take());
        let (deb, rev, sha256) = (self.deb.take(), self.rev.take(), self.sha256.take());
        let is_stated = [&path, &git, &url, &deb, &rev].iter().any(|key| key.is_some());
        (is_stated || sha256.is_some()).then_some(Place { path, git, rev, url, deb, sha256 })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CmakeTable {
    pub compiler: Option<Compiler>,
    pub targets: Vec<Word>,
    pub check: Vec<Word>,
    pub expect: Vec<AnyOf>,
    pub reject: Vec<String>,
    pub defines: Settings,
    pub env: Settings,
}

/// One text, or several of which any one will do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
pub enum AnyOf {
    One(String),
    Several(Vec<String>),
}

impl AnyOf {
    pub fn texts(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

impl fmt::Display for AnyOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.texts().join("` or `"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compiler {
    #[default]
    Host,
    Staged,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    pub conda: Option<Word>,
    pub deb: Option<Word>,
    pub url: Option<Word>,
    pub path: Option<Word>,
    pub sha256: Option<Digest>,
    pub include: Vec<Pattern>,
    pub dependencies: bool,
}
