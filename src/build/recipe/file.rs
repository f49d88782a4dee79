//! The keys of `stack.toml` and of a recipe, as they are written.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::format::digest::Digest;
use crate::format::fetch::Place;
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
    pub sources: BTreeMap<Name, Place>,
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
    pub version: Option<Word>,
    pub license: Option<Word>,
    pub needs: Vec<Name>,
    pub provides: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub build_only: Vec<Pattern>,
    pub links: BTreeMap<Word, Word>,
    pub exceptions: Vec<Exception>,
    pub requires: Vec<Requirement>,
    pub source: Option<Source>,
    pub cmake: Option<Cmake>,
    pub packages: Vec<Package>,
}

/// Repeats the keys of [`Place`]: serde cannot refuse unknown keys beside flattened ones.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub from: Option<Name>,
    pub subdir: Option<Word>,
    pub uses: Vec<Word>,
    pub also: BTreeMap<Name, Vec<Word>>,
    path: Option<Word>,
    git: Option<Word>,
    url: Option<Word>,
    rev: Option<Word>,
    sha256: Option<Digest>,
}

impl Source {
    /// `None` if it states no place of its own.
    pub fn take_place(&mut self) -> Option<Place> {
        let (path, git, url) = (self.path.take(), self.git.take(), self.url.take());
        let (rev, sha256) = (self.rev.take(), self.sha256);
        let is_stated = [&path, &git, &url, &rev].iter().any(|key| key.is_some());
        is_stated.then_some(Place { path, git, rev, url, sha256 })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cmake {
    pub compiler: Compiler,
    /// Built before `all`, which does not depend on them.
    pub targets: Vec<Word>,
    pub check: Vec<Word>,
    /// What configure must print, and must not.
    pub expect: Vec<String>,
    pub reject: Vec<String>,
    pub defines: Settings,
    pub env: Settings,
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
}
