//! TOML files that people type, and errors that point at the file, line and key.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::DeValue;

use crate::format::json::Format;
use crate::format::toml_value::{self, Mistake, Value};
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
        self.parse_as::<T, Format<1>>()
    }

    /// `F` is the type of its key `format`.
    pub fn parse_as<T: DeserializeOwned, F: DeserializeOwned>(&self) -> Result<T> {
        /// Read on its own, since a newer format would otherwise fail on its new keys.
        #[derive(Deserialize)]
        struct Versioned<F> {
            #[serde(rename = "format")]
            _format: Option<F>,
        }
        toml_value::from_str(&self.text).map_err(|mistake| {
            self.explain(*toml_value::from_str::<Versioned<F>>(&self.text).err().unwrap_or(mistake))
        })
    }

    fn explain(&self, Mistake { message, span }: Mistake) -> Error {
        // Text copied from a web page has no-break spaces and curly quotes, which look valid.
        let first = span.as_ref().and_then(|span| self.text.get(span.start..)?.chars().next());
        let odd = first.filter(|first| !first.is_ascii() && !first.is_alphanumeric());
        let hint = odd.map(|odd| {
            format!("; the line holds U+{:04X}, so type it again in plain ASCII", u32::from(odd))
        });
        self.error_in(span, reword(&message) + &hint.unwrap_or_default())
    }

    /// An error at the end of a path of keys, array indices and a string value.
    ///
    /// The path may skip steps. If its end is not in the file, the error is as far along as it leads.
    pub fn error_at(&self, path: &[&str], message: impl Into<String>) -> Error {
        let span = (1..=path.len()).rev().find_map(|length| self.span(&path[..length]));
        self.error_in(span, message.into())
    }

    pub fn holds(&self, path: &[&str]) -> bool {
        self.span(path).is_some()
    }

    fn span(&self, path: &[&str]) -> Option<Range<usize>> {
        find(&toml_value::parse(&self.text).ok()?, path)
    }

    fn error_in(&self, span: Option<Range<usize>>, message: String) -> Error {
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

/// Where `path` ends, below `value`. A child that is the next step wins over a deeper match.
fn find(value: &Value<'_>, path: &[&str]) -> Option<Range<usize>> {
    let (step, rest) = path.split_first()?;
    let children: Vec<(String, Range<usize>, _)> = match value.get_ref() {
        DeValue::String(text) => {
            return (rest.is_empty() && text.trim() == *step).then(|| value.span());
        }
        DeValue::Table(table) => table
            .iter()
            .map(|(key, child)| (key.get_ref().trim().into(), key.span(), child))
            .collect(),
        DeValue::Array(items) => {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), item.span(), item)).collect()
        }
        _ => return None,
    };
    if let Some((_, span, child)) = children.iter().find(|(name, ..)| name == step) {
        return if rest.is_empty() { Some(span.clone()) } else { find(child, rest) };
    }
    children.iter().filter_map(|(.., child)| find(child, path)).min_by_key(|span| span.start)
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
    suggest(kind, given, &Vec::from_iter(known))
}

fn suggest(kind: &str, given: &str, known: &[&str]) -> String {
    let plain = given.to_lowercase();
    let distance = |name: &&&str| strsim::damerau_levenshtein(&plain, name);
    let nearest = known.iter().min_by_key(distance);
    match nearest.filter(|name| distance(name) <= (given.len() / 3).max(2)) {
        Some(name) => format!("unknown {kind} `{given}`; did you mean `{name}`?"),
        None if known.is_empty() => format!("unknown {kind} `{given}`"),
        None => format!("unknown {kind} `{given}`; expected one of: {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_at_the_key_and_not_at_another_line_with_the_same_word() {
        let text = "# source\nprovides = ['lib/source', 'x']\nneeds = [\n  'a',\n  ' x',\n]\n\
                    [[packages]]\nurl = 'x'\n[[packages]]\nurl = 'x'\n[source]\nalso.x = []\n";
        let file = TomlFile { name: "f".into(), text: text.into() };
        let paths: [(&[&str], &str); 7] = [
            (&["source"], "f:11:"),
            (&["needs", "x"], "f:5:"),
            (&["source", "x"], "f:12:"),
            (&["packages", "1"], "f:9:"),
            (&["packages", "1", "url"], "f:10:"),
            (&["packages", "0", "sha256"], "f:7:"),
            (&["absent"], "f: "),
        ];
        for (path, start) in paths {
            let message = file.error_at(path, "m").to_string();
            assert!(message.starts_with(start), "{path:?}: {message}");
        }
    }
}
