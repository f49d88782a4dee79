//! The keys of `stack.toml` and of a recipe, as they are written.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

use super::Name;
use crate::digest::Digest;
use crate::manifest::{Exception, Policy};
use crate::pattern::Pattern;
use crate::stored::Format;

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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Place {
    pub path: Option<Word>,
    pub git: Option<Word>,
    pub rev: Option<Word>,
    pub url: Option<Word>,
    pub sha256: Option<Digest>,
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

/// Something of the host that a build needs, and the packages that bring it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Requirement {
    pub tool: Option<Word>,
    pub header: Option<Word>,
    pub pkg_config: Option<Word>,
    pub python_module: Option<Word>,
    pub apt: Option<Word>,
    pub dnf: Option<Word>,
    pub pip: Option<Word>,
}

impl Requirement {
    pub fn tool(name: &str, apt: &str, dnf: &str) -> Self {
        let word = |text: &str| Some(Word(text.into()));
        Self { tool: word(name), apt: word(apt), dnf: word(dnf), ..Self::default() }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        let keys = [&self.tool, &self.header, &self.pkg_config, &self.python_module];
        keys.into_iter().flatten().map(|word| word.0.as_str())
    }
}

/// One line of text, without stray spaces. It can be no command's option.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Word(pub String);

impl TryFrom<String> for Word {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "" => Err("this value cannot be empty".into()),
            word if word.starts_with('-') => Err("this value cannot start with `-`".into()),
            word if word.contains(char::is_control) => Err("this value must be one line".into()),
            word => Ok(Self(word.into())),
        }
    }
}

/// CMake defines, or environment variables.
pub type Settings = BTreeMap<Word, Value>;

/// Text as it stands. Booleans, numbers and arrays are spelled as CMake spells them.
#[derive(Clone, Debug)]
pub struct Value(pub String);

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ValueVisitor).map(Self)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a boolean, a whole number or an array")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
        if text.contains('\0') { Err(E::custom("it holds a NUL")) } else { Ok(text.into()) }
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<String, E> {
        Ok(if is_on { "ON" } else { "OFF" }.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<String, A::Error> {
        let mut parts = Vec::new();
        while let Some(Value(part)) = items.next_element()? {
            parts.push(part);
        }
        Ok(parts.join(";"))
    }
}
