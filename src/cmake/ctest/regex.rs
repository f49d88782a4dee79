//! CMake's regular expressions. They have no classes or counts: `\d` is a `d`, and `{` is itself.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use regex_automata::meta;
use regex_automata::util::syntax;

pub struct Regex(meta::Regex);

impl Regex {
    /// `None` if CMake would refuse it.
    pub fn new(pattern: impl AsRef<OsStr>) -> Option<Self> {
        let syntax = syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true);
        let mut builder = meta::Builder::new();
        builder.syntax(syntax).configure(meta::Config::new().utf8_empty(false));
        builder.build(&translate(pattern.as_ref().as_bytes())?).ok().map(Self)
    }

    pub fn is_found(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }

    /// In a test's `output`. As in CTest, a pattern that is not valid matches nothing.
    pub fn first_found<'a, T: AsRef<OsStr>>(patterns: &'a [T], output: &[u8]) -> Option<&'a T> {
        let text = LazyCell::new(|| in_lines(output));
        patterns.iter().find(|pattern| Self::new(pattern).is_some_and(|one| one.is_found(&text)))
    }
}

/// CTest ends a line at a NUL too, drops the `\r` before an end, and ends the last line itself.
fn in_lines(output: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(output.len() + 1);
    for mut line in output.split_inclusive(|byte| matches!(byte, b'\n' | 0)) {
        if let [rest @ .., b'\n' | 0] = line {
            line = &rest[..rest.iter().rposition(|byte| *byte != b'\r').map_or(0, |at| at + 1)];
        }
        text.extend(line);
        text.push(b'\n');
    }
    text
}

fn translate(pattern: &[u8]) -> Option<String> {
    let (mut text, mut bytes) = (String::new(), pattern.iter().copied().peekable());
    let literal = |text: &mut String, byte: u8| _ = write!(text, "\\x{byte:02x}");
    while let Some(byte) = bytes.next() {
        match byte {
            b'*' | b'+' | b'?' if text.ends_with(['*', '+', '?', '(']) => return None,
            b'^' | b'$' | b'.' | b'(' | b')' | b'|' | b'*' | b'+' | b'?' => text.push(byte.into()),
            b'\\' => literal(&mut text, bytes.next()?),
            b'[' => {
                text.push('[');
                text.extend(bytes.next_if_eq(&b'^').map(char::from));
                // The first byte is itself, even if it is `]` or `-`.
                literal(&mut text, bytes.next()?);
                loop {
                    match bytes.next()? {
                        b']' => break,
                        b'-' if bytes.peek() != Some(&b']') => text.push('-'),
                        other => literal(&mut text, other),
                    }
                }
                text.push(']');
            }
            other => literal(&mut text, other),
        }
    }
    Some(text)
}
