//! Arithmetic on paths, and paths as text. Nothing here touches the disk.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The folder that holds `path`; empty for an entry at the top of a tree.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// The last component, or "" when it is absent or not UTF-8.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or("")
}

/// Removes `.` and `..` from a relative path. `None` if it is absolute or climbs out.
pub fn confine(path: &Path) -> Option<PathBuf> {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => result.push(part),
            Component::CurDir => {}
            Component::ParentDir if result.pop() => {}
            _ => return None,
        }
    }
    Some(result)
}

/// The way from the folder `from` to `to`; both are normalised and share a base.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(to.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { PathBuf::from(".") } else { way }
}

/// `NAME=VALUE`, as one word.
pub fn assignment(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    [name.as_ref(), value.as_ref()].join(OsStr::new("="))
}

/// Splits `NAME=VALUE` at its first `=`.
pub fn split_assignment(word: &OsStr) -> Option<(&Path, &Path)> {
    let bytes = word.as_bytes();
    let at = memchr::memchr(b'=', bytes)?;
    Some((from_bytes(&bytes[..at]), from_bytes(&bytes[at + 1..])))
}

/// Joins folders into a `PATH`-like list.
pub fn join_list(folders: impl IntoIterator<Item = impl AsRef<OsStr>>) -> OsString {
    let mut parts: Vec<OsString> = Vec::new();
    for folder in folders {
        parts.push(folder.as_ref().into());
    }
    parts.join(OsStr::new(":"))
}

/// Puts each value in place of its placeholder. What is filled in is not searched again.
pub fn fill(text: &str, known: &[(impl AsRef<str>, OsString)]) -> OsString {
    let (mut result, mut rest) = (OsString::new(), text);
    let first_in = |rest: &str| {
        known
            .iter()
            .filter_map(|(word, value)| Some((rest.find(word.as_ref())?, word.as_ref(), value)))
            .min()
    };
    while let Some((at, word, value)) = first_in(rest) {
        result.extend([rest[..at].as_ref(), value.as_os_str()]);
        rest = &rest[at + word.len()..];
    }
    result.push(rest);
    result
}

/// A name for a message: one line, with control characters and stray bytes spelled out.
pub fn show(name: impl AsRef<OsStr>) -> String {
    if name.as_ref().is_empty() {
        return ".".into();
    }
    escape(name.as_ref(), char::is_control)
}

fn escape(name: &OsStr, needs_escape: fn(char) -> bool) -> String {
    // No early exit, so that it is vectorised.
    let is_plain = |text: &&str| {
        text.bytes()
            .fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~') & (byte != b'\\'))
    };
    if let Some(text) = name.to_str().filter(is_plain) {
        return text.into();
    }
    let mut text = String::with_capacity(name.len());
    let spell = |text: &mut String, bytes: &[u8]| {
        bytes.iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    for chunk in name.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if needs_escape(character) {
                spell(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        spell(&mut text, chunk.invalid());
    }
    text
}

/// One word for a POSIX shell. A trailing newline or a byte that is not UTF-8 survives.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    quote_bytes(word.as_ref().as_bytes())
}

fn quote_bytes(word: &[u8]) -> String {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./=:,+@%".contains(byte);
    if !word.is_empty() && word.iter().all(plain) {
        return String::from_utf8_lossy(word).into_owned();
    }
    let mut text = String::new();
    for chunk in word.utf8_chunks() {
        _ = write!(text, "'{}'", chunk.valid().replace('\'', r"'\''"));
        chunk.invalid().iter().for_each(|byte| _ = write!(text, r#""$(printf '\{byte:o}')""#));
    }
    if text.is_empty() { "''".into() } else { text }
}

/// A command line for a POSIX shell.
pub fn quote_all(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Stores any name as a JSON string: a backslash, or a byte that is not UTF-8, becomes `\xNN`.
pub mod as_text {
    use super::*;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(name: &impl AsRef<OsStr>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&escape(name.as_ref(), |character| character == '\\'))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(
        from: D,
    ) -> Result<T, D::Error> {
        let text = String::deserialize(from)?;
        let mut pieces = text.split("\\x");
        let mut bytes = pieces.next().unwrap_or("").as_bytes().to_vec();
        for piece in pieces {
            let byte = piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
            bytes.push(byte.ok_or_else(|| serde::de::Error::custom("bad \\x escape in a name"))?);
            bytes.extend_from_slice(&piece.as_bytes()[2..]);
        }
        Ok(OsString::from_vec(bytes).into())
    }
}
