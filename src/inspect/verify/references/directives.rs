//! The `#include` lines that a compile for AMD's GPUs on Linux is sure to reach.

use foldhash::HashMap;
use memchr::{memchr, memchr2, memchr3, memmem, memrchr};

use super::condition::{Branches, Operators, Truth};
use crate::model::rocm::FACTS;

const LOGIC: Operators = Operators { not: "!", and: "&&", or: "||" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compile {
    Ahead,
    /// By hiprtc.
    AtRunTime,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Include {
    pub name: String,
    pub is_quoted: bool,
    pub line: usize,
}

/// The macros that are sure to be defined by now, each with its truth in an `#if`.
pub type Macros = HashMap<String, Truth>;

/// Of a text by itself.
pub fn includes(text: &[u8], compile: Compile) -> Vec<Include> {
    let mut found = Vec::new();
    follow(text, compile, &mut Macros::default(), |include, _| found.push(include));
    found
}

/// Calls `enter` at each include, where it may add the macros of that header.
pub fn follow(
    text: &[u8],
    compile: Compile,
    macros: &mut Macros,
    mut enter: impl FnMut(Include, &mut Macros),
) {
    let directives = directives(text);
    let mut branches = Branches::default();
    for (index, (line, directive)) in directives.iter().enumerate() {
        let (word, rest) = first_word(directive);
        let is_known = |name: &str| match macros.contains_key(name) {
            true => Truth::Yes,
            false => is_predefined(name, compile),
        };
        let is_defined = |name: &str| {
            // An include guard.
            let next = directives.get(index + 1).map(|(_, next)| first_word(next));
            match next.is_some_and(|(word, rest)| word == "define" && first_word(rest).0 == name) {
                true if macros.get(name).is_none_or(|value| *value == Truth::Open) => Truth::No,
                _ => is_known(name),
            }
        };
        let test = |tokens: &[&str]| match *tokens {
            ["0"] => Truth::No,
            ["1"] => Truth::Yes,
            ["defined", name] | ["defined", "(", name, ")"] => is_defined(name),
            [name] => macros.get(name).copied().unwrap_or_else(|| is_predefined(name, compile)),
            _ => Truth::Open,
        };
        let condition = || match rest.contains('?') {
            true => Truth::Open,
            false => LOGIC.evaluate(&tokens(rest), &test),
        };
        match word {
            "if" => branches.begin(condition()),
            "ifdef" => branches.begin(is_known(first_word(rest).0)),
            "ifndef" => branches.begin(!is_defined(first_word(rest).0)),
            "elif" => branches.otherwise(condition()),
            "elifdef" | "elifndef" => branches.otherwise(Truth::Open),
            "else" => branches.otherwise(Truth::Yes),
            "endif" => branches.end(),
            "define" if branches.is_reached() == Truth::Yes => {
                let (name, value) = first_word(rest);
                let is_number = matches!(value, "0" | "1");
                macros.insert(
                    name.into(),
                    if is_number { (value == "1").into() } else { Truth::Open },
                );
            }
            "define" | "undef" if branches.is_reached() != Truth::No => {
                macros.remove(first_word(rest).0);
            }
            "include" if branches.is_reached() == Truth::Yes => {
                let name = rest.strip_prefix(['"', '<']).and_then(|own| own.split_once(['"', '>']));
                let (is_quoted, line) = (rest.starts_with('"'), *line);
                if let Some((name, _)) = name {
                    enter(Include { name: name.into(), is_quoted, line }, macros);
                }
            }
            _ => {}
        }
    }
}

fn is_predefined(name: &str, compile: Compile) -> Truth {
    match FACTS.headers_and_packages.macros.get(name) {
        Some(is_defined) => (*is_defined).into(),
        None if name == FACTS.headers_and_packages.run_time_macro => {
            (compile == Compile::AtRunTime).into()
        }
        None => Truth::Open,
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_pair = ["&&", "||", "!="].iter().any(|pair| text.starts_with(pair));
        let length = if is_pair { 2 } else { first_word(text).0.len().max(first.len_utf8()) };
        tokens.push(&text[..length]);
        text = text[length..].trim_start();
    }
    tokens
}

/// Each with its line number, and without `#`, comments and line breaks.
fn directives(text: &[u8]) -> Vec<(usize, String)> {
    let (mut found, mut at, mut line, mut counted) = (Vec::new(), 0, 1, 0);
    while let Some(start) = memchr3(b'#', b'/', b'"', &text[at..]).map(|next| at + next) {
        let rest = &text[start + 1..];
        let starts_line = || {
            let lead = &text[at..start];
            let after_break = memrchr(b'\n', lead).map(|end| &lead[end..]);
            after_break.or((at == 0).then_some(lead)).is_some_and(|own| own.trim_ascii().is_empty())
        };
        let length = match (text[start], rest.first()) {
            (b'/', Some(b'*')) => memmem::find(&rest[1..], b"*/").map(|end| end + 3),
            (b'/', Some(b'/')) => memchr(b'\n', rest),
            (b'"', _) => memchr2(b'"', b'\n', rest).map(|end| end + usize::from(rest[end] == b'"')),
            (b'#', _) if starts_line() => {
                line += memchr::memchr_iter(b'\n', &text[counted..start]).count();
                counted = start;
                let length = directive_length(rest);
                let own = String::from_utf8_lossy(&rest[..length]).replace('\\', " ");
                found.push((line, own.trim().into()));
                Some(length)
            }
            _ => Some(0),
        };
        at = start + 1 + length.unwrap_or(rest.len());
    }
    found
}

/// Up to the end of its last line, or to a comment that runs on to there.
fn directive_length(text: &[u8]) -> usize {
    let is_end = |at: &usize| match text[*at..] {
        [b'\n', ..] => !text[..*at].ends_with(b"\\") && !text[..*at].ends_with(b"\\\r"),
        [b'/', b'/', ..] => true,
        [b'/', b'*', ..] => {
            // After a short comment the condition may go on. Its text then leaves the condition open.
            let mut line = text[*at..].iter().take(256).take_while(|byte| **byte != b'\n');
            !line.any(|byte| b"&|".contains(byte))
        }
        _ => false,
    };
    memchr::memchr2_iter(b'\n', b'/', text).find(is_end).unwrap_or(text.len())
}
