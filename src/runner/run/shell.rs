//! Changes to the environment, as text for a shell or for GitHub Actions.

use std::ffi::OsStr;
use std::fmt::Write;

use crate::format::digest::Digest;
use crate::model::environment::variables::Changes;
use crate::sys::script::Script;
use crate::sys::{Error, Result, paths};

pub fn posix(changes: &Changes) -> String {
    let mut script = Script::default();
    changes.0.iter().for_each(|(name, value)| script.set(name, value.as_deref()));
    script.text().into()
}

/// fish itself splits a variable whose name ends in PATH at its colons.
pub fn fish(changes: &Changes) -> String {
    let line = |(name, value): (&String, &Option<std::ffi::OsString>)| match value {
        Some(value) => format!("set -gx {name} {};\n", fish_word(value)),
        None => format!("set -e {name};\n"),
    };
    changes.0.iter().map(line).collect()
}

/// Control characters are spelled out, so the text survives being split into lines.
fn fish_word(value: &OsStr) -> String {
    let mut word = String::from("'");
    for chunk in value.as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' | '\'' => word.extend(['\\', character]),
                _ if character.is_ascii_control() => {
                    _ = write!(word, "'\\x{:02x}'", character as u8)
                }
                _ => word.push(character),
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(word, "'\\X{byte:02x}'"));
    }
    word + "'"
}

/// Lines for `$GITHUB_ENV`, which cannot unset a variable; an empty one is the nearest.
pub fn github(changes: &Changes) -> Result<String> {
    let mut text = String::new();
    for (name, value) in &changes.0 {
        let value = value.as_deref().unwrap_or_default();
        let refusal =
            || format!("$GITHUB_ENV holds only UTF-8, and {name} is {}", paths::show(value));
        let value = value.to_str().ok_or_else(|| Error::new(refusal()))?;
        if value.contains(['\n', '\r']) {
            // The delimiter is the value's hash, so the value cannot contain it.
            let end = Digest::of(value);
            _ = writeln!(text, "{name}<<{end}\n{value}\n{end}");
        } else {
            _ = writeln!(text, "{name}={value}");
        }
    }
    Ok(text)
}
