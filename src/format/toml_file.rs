//! TOML files that people type, and errors that point at the file, line and key.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};
use toml::value::Datetime;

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
        self.deserialize()
            .map_err(|error| self.deserialize::<Versioned<F>>().err().unwrap_or(error))
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        let document = Deserializer::parse(&self.text);
        let document = document.map_err(|error| self.explain(error.message(), error.span()))?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            // The toml crate blames a whole array for one of its items.
            let span = self.span_of_item(error.path()).or(error.inner().span());
            self.explain(error.inner().message(), span)
        })
    }

    fn span_of_item(&self, path: &serde_path_to_error::Path) -> Option<Range<usize>> {
        let Some(Segment::Seq { .. }) = path.iter().next_back() else { return None };
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            key => key.to_string(),
        };
        let steps: Vec<String> = path.iter().map(step).collect();
        self.span(&steps.iter().map(|step| step.trim()).collect::<Vec<_>>())
    }

    fn explain(&self, message: &str, span: Option<Range<usize>>) -> Error {
        let blamed = span.clone().and_then(|span| self.text.get(span));
        let first = span.as_ref().and_then(|span| self.text.get(span.start..)?.chars().next());
        // Text copied from a web page has no-break spaces and curly quotes, which look valid.
        let hint = match first.filter(|first| !first.is_ascii() && !first.is_alphanumeric()) {
            Some(odd) => {
                format!(
                    "; the line holds U+{:04X}, so type it again in plain ASCII",
                    u32::from(odd)
                )
            }
            None if blamed.is_some_and(|text| text.parse::<Datetime>().is_ok()) => {
                "; a date needs quotes".into()
            }
            None => String::new(),
        };
        self.error_in(span, reword(message) + &hint)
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
        let top = DeTable::parse(&self.text).ok()?;
        find(&Spanned::new(top.span(), DeValue::Table(top.into_inner())), path)
    }

    fn error_in(&self, span: Option<Range<usize>>, message: String) -> Error {
        let Some(span) = span.filter(|span| self.text.is_char_boundary(span.start)) else {
            return Error::new(message).context(&self.name);
        };
        let before = &self.text[..span.start];
        let number = before.matches('\n').count() + 1;
        // Only the first line of what is blamed is shown.
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].split('\n').next().unwrap_or_default();
        let marked = span.start - start..line.ceil_char_boundary(span.end - start);
        let snippet = Snippet::source(line)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(marked));
        let snippet = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        Error::new(format!("{}:{number}: {message}\n{snippet}", self.name))
    }
}

/// Where `path` ends, below `value`. A child that is the next step wins over a deeper match.
fn find(value: &Spanned<DeValue<'_>>, path: &[&str]) -> Option<Range<usize>> {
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

/// Puts serde's list of expected names in TOML's words, with the nearest as a suggestion. The toml
/// crate keeps that list only as text.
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
    let (known, plain) = (Vec::from_iter(known), given.to_lowercase());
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
    use std::collections::BTreeMap;

    use super::*;
    use crate::format::setting::Word;

    #[test]
    fn a_mistake_is_at_its_item_and_names_what_was_found() {
        for (text, start, end) in [
            ("words = [\n'a',\n'',\n]", "f:3: this value cannot be empty", "3 | '',\n  | ^^"),
            ("words = [2026-01-02]", "f:1: invalid type", "]\n  |          ^^^^^^^^^^"),
            ("words = [\n99999999999999999999]", "f:2: invalid type: integer", "^^^^"),
        ] {
            let file = TomlFile { name: "f".into(), text: text.into() };
            let message = file.parse::<BTreeMap<String, Vec<Word>>>().unwrap_err().message();
            assert!(message.starts_with(start) && message.ends_with(end), "{message}");
            assert_eq!(message.contains("a date needs quotes"), text.contains("2026"));
        }
    }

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
