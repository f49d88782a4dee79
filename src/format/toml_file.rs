//! TOML files that people type, and errors that point at the file, line and key.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::format::json::Format;
use crate::sys::{Error, Result, files, paths};

const SIZE_LIMIT: u64 = files::MEGABYTE;

#[derive(Clone, Debug)]
pub struct TomlFile {
    pub name: String,
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { name: paths::show(path), text: files::read_edited_text(path, SIZE_LIMIT)? })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        /// Read on its own, since a newer format would otherwise fail on its new keys.
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(default, rename = "format")]
            _format: Format<1>,
        }
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let error = toml::from_str::<Versioned>(&self.text).err().unwrap_or(error);
            // Text copied from a web page brings no-break spaces and curly quotes, which look right.
            let first = error.span().and_then(|span| self.text.get(span.start..)?.chars().next());
            let odd = first.filter(|first| !first.is_ascii() && !first.is_alphanumeric());
            let hint = odd.map(|odd| {
                format!(
                    "; the line holds U+{:04X}, so type it again in plain ASCII",
                    u32::from(odd)
                )
            });
            self.error_at(error.span(), reword(error.message()) + &hint.unwrap_or_default())
        })
    }

    /// An error about a key or value that parsed, shown at the first line that holds `word`.
    pub fn error(&self, word: &str, message: impl Into<String>) -> Error {
        let is_live = |at: &usize| {
            let start = self.text[..*at].rfind('\n').map_or(0, |newline| newline + 1);
            let line = self.text[start..].trim_start();
            !line.starts_with('#') && !line.starts_with("description")
        };
        let at = self.text.match_indices(word).map(|(at, _)| at).find(is_live);
        self.error_at(at.map(|at| at..at), message.into())
    }

    fn error_at(&self, span: Option<Range<usize>>, message: String) -> Error {
        let file = self.name.clone();
        let Some(before) = span.and_then(|span| self.text.get(..span.start)) else {
            return Error::new(message).context(file);
        };
        let line = before.matches('\n').count() + 1;
        let text = self
            .text
            .lines()
            .nth(line - 1)
            .unwrap_or("")
            .trim()
            .chars()
            .take(160)
            .collect::<String>();
        Error::new(format!("{file}:{line}: {message}\n  {line} | {text}"))
    }
}

/// Puts serde's list of expected names in TOML's words, with the nearest as a suggestion.
fn reword(message: &str) -> String {
    let kind = match message.split_once(" `") {
        Some(("unknown field", _)) => "key",
        Some(("unknown variant", _)) => "value",
        _ => return message.replace("missing field", "missing key"),
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    unknown(kind, quoted.next().unwrap_or(""), quoted)
}

/// "unknown KIND `x`", with the nearest known name or else all of them.
pub fn unknown<'a>(kind: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let plain = given.to_lowercase();
    let distance = |name: &&&str| strsim::damerau_levenshtein(&plain, name);
    let nearest = known.iter().min_by_key(distance);
    match nearest.filter(|name| distance(name) <= (given.len() / 3).max(2)) {
        Some(name) => format!("unknown {kind} `{given}`; did you mean `{name}`?"),
        None if known.is_empty() => format!("unknown {kind} `{given}`"),
        None => format!("unknown {kind} `{given}`; expected one of: {}", known.join(", ")),
    }
}
