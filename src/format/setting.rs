//! Checked values of the TOML files that people write.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize};

/// Letters, digits and `- _ . +` only, because it becomes part of folder names and cache keys.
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

/// One line of text, without stray spaces. It cannot start with `-`, as an option does.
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
