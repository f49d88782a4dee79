//! The values that must not get into a bundle.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use memchr::memmem;

use super::markdown_text;
use super::secrets_in_text::{self, SHORTEST, is_secret_name, is_secret_option};
use super::unescaped::Unescaped;
use crate::sys::environment::Variables;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::script::is_variable_name;

const MASK: &[u8] = b"[secret]";
const BITCODE: &[u8] = b"BC\xc0\xde";
const SIX_BIT_LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// Each in all its spellings, the longest first.
pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn among(variables: &Variables) -> Self {
        let mut secrets = Self(Vec::new());
        secrets.add(variables);
        secrets
    }

    /// Those whose name says so, and the password of any address.
    pub fn add(&mut self, variables: &Variables) {
        let mut values = Vec::new();
        for (name, value) in variables {
            let value = value.to_string_lossy();
            if is_secret_name(&name.to_string_lossy()) {
                values.extend(value.lines().map(|line| line.trim().to_owned()));
            }
            values.extend(secrets_in_text::find(&value).into_iter().map(String::from));
            let address = url::Url::parse(&value).ok();
            values.extend(address.and_then(|address| Some(address.password()?.to_owned())));
        }
        self.add_values(values);
    }

    /// Those that a text gives away.
    pub fn add_text(&mut self, text: &str) {
        self.add_values(secrets_in_text::find(text).into_iter().map(String::from).collect());
    }

    /// It only grows.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn add_values(&mut self, mut values: Vec<String>) {
        let is_path = |value: &str| value.starts_with('/') && Path::new(value).exists();
        values.retain(|value| value.len() >= SHORTEST && !is_path(value));
        // A script may quote a log that quotes a command.
        for _ in 0..2 {
            values =
                Vec::from_iter(BTreeSet::from_iter(values.iter().flat_map(|own| spellings(own))));
        }
        self.0.extend(values.into_iter().filter(|own| own.len() >= SHORTEST).map(Vec::from));
        self.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.0.dedup();
    }

    /// Those of its variables, and of its words such as `API_KEY=...` and `-DAPI_KEY:STRING=...`.
    pub fn add_command(&mut self, command: &Invocation) {
        command.variables.iter().for_each(|variables| self.add(variables));
        command.words.iter().for_each(|word| self.add_text(&word.to_string_lossy()));
        let line = Vec::from_iter(command.words.iter().map(|word| word.to_string_lossy()));
        let within = line.iter().flat_map(|word| secrets_in_text::after_options(word));
        let pairs = line.windows(2).filter(|pair| is_secret_option(&pair[0]));
        let next = pairs.map(|pair| &*pair[1]).filter(|value| !value.starts_with('-'));
        self.add_values(within.chain(next).map(String::from).collect());
        for (name, value) in command.words.iter().filter_map(|word| paths::split_assignment(word)) {
            let name = name.to_string_lossy();
            let name = name.trim_start_matches("-D").split(':').next().unwrap_or_default();
            if is_variable_name(name) {
                self.add(&[(name.into(), value.into())].into());
            }
        }
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        let is_there = |secret: &Vec<u8>| memmem::find(bytes, secret).is_some();
        let is_packed = |secret: &Vec<u8>| in_bitcode(secret).iter().any(is_there);
        let is_bitcode = memmem::find(bytes, BITCODE).is_some();
        self.0.iter().any(|secret| is_there(secret) || is_bitcode && is_packed(secret))
            || !self.escaped_in(bytes).is_empty()
    }

    /// Where they are with some of their letters escaped.
    fn escaped_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for plain in (!self.0.is_empty()).then(|| Unescaped::all(text)).into_iter().flatten() {
            for secret in &self.0 {
                let starts = memmem::find_iter(&plain.bytes, secret);
                places.extend(starts.map(|at| plain.in_text(at..at + secret.len())));
            }
        }
        places.sort_by_key(|place| place.start);
        places
    }

    pub fn masked(&self, text: &[u8]) -> Vec<u8> {
        let text = self.0.iter().fold(text.to_vec(), |text, secret| {
            mask(&text, memmem::find_iter(&text, secret).map(|at| at..at + secret.len()))
        });
        mask(&text, self.escaped_in(&text))
    }
}

/// `places` come in the order of their starts, and may overlap.
fn mask(text: &[u8], places: impl IntoIterator<Item = Range<usize>>) -> Vec<u8> {
    let (mut masked, mut done) = (Vec::new(), 0);
    for place in places {
        if place.start >= done {
            masked.extend_from_slice(&text[done..place.start]);
            masked.extend_from_slice(MASK);
        }
        done = done.max(place.end);
    }
    masked.extend_from_slice(&text[done..]);
    masked
}

/// As it is, and within a quoted word of a shell, clang or JSON, a message, Markdown, a
/// cause or a query.
fn spellings(value: &str) -> [String; 8] {
    let json = serde_json::Value::from(value).to_string();
    [
        value.into(),
        value.replace('\'', r"'\''"),
        value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$"),
        json[1..json.len() - 1].into(),
        show(value),
        markdown_text(value),
        Vec::from_iter(value.split_whitespace()).join(" "),
        value.replace(' ', "+"),
    ]
}

/// The whole bytes of a string in LLVM's bitcode, where it starts at any bit. A letter has 8, 7 or
/// 6 bits there, or 12 as a number in two parts.
fn in_bitcode(text: &[u8]) -> Vec<Vec<u8>> {
    let code = |letter: u8, width| match width {
        6 => SIX_BIT_LETTERS.iter().position(|own| *own == letter),
        12 => Some(usize::from(letter & 31 | 32) | usize::from(letter >> 5) << 6),
        _ => Some(usize::from(letter)),
    };
    let byte = |bits: &[bool]| bits.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit));
    let mut all = Vec::new();
    for width in [6, 7, 8, 12] {
        let codes: Option<Vec<_>> = text.iter().map(|letter| code(*letter, width)).collect();
        let Some(codes) = codes else { continue };
        let bits = codes.iter().flat_map(|code| (0..width).map(move |bit| code >> bit & 1 == 1));
        let bits = Vec::from_iter(bits);
        all.extend((0..8).map(|start| bits[start..].chunks_exact(8).map(byte).collect()));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_whichever_of_its_letters_are_escaped() {
        let secrets = Secrets::among(&[("A_TOKEN".into(), "ä/b +😀c".into())].into());
        for escaped in
            [r"\u00e4\/b +\ud83d\uDE00c", "%C3%A4/b%20%2B%F0%9F%98%80c", "%c3%a4%2fb+%2b😀%63"]
        {
            let text = format!(r"%41\\ {escaped} \u00e4%");
            assert!(secrets.are_in(text.as_bytes()), "{text}");
            assert_eq!(secrets.masked(text.as_bytes()), br"%41\\ [secret] \u00e4%");
        }
    }

    #[test]
    fn the_word_after_a_secret_option_is_masked() {
        let mut secrets = Secrets::among(&Variables::new());
        let words = ["--token", "firstone", "x --api-key 'second one'", "--tokens", "100000"];
        secrets.add_command(&Invocation::new("sh").args(words));
        secrets.add_text("['--password', 'third-1'], or the --password option");
        let masked = secrets.masked(b"firstone second one third-1 100000 option");
        assert_eq!(masked, b"[secret] [secret] [secret] 100000 option");
    }
}
