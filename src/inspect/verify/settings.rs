//! Verify settings as people write them, in a stack or in a file of their own.

use std::path::Path;

use serde::Deserialize;
use toml::de::DeTable;

use crate::format::json::Format;
use crate::format::toml_file::TomlFile;
use crate::model::elf::Version;
use crate::model::manifest::{Policy, check_exceptions};
use crate::model::rocm::GpuTarget;
use crate::sys::Result;

const STACK_FILE: &str = "stack.toml";
const KEYS: [&str; 4] = ["allow-host", "glibc", "gpu", "exceptions"];

/// Reads `--config FILE`, if it is given: a stack's `[verify]` table, with or without that heading.
pub fn read_optional(path: Option<&Path>) -> Result<Policy> {
    let Some(path) = path else { return Ok(Policy::default()) };
    parse(TomlFile::read(path)?, path.ends_with(STACK_FILE))
}

/// Flags win over the GPUs of a saved runner, and those over the settings file.
pub fn with_flags(
    mut policy: Policy,
    glibc: Option<Version>,
    gpus: Vec<GpuTarget>,
    runner_gpus: Vec<GpuTarget>,
) -> Policy {
    let gpu = if gpus.is_empty() { runner_gpus } else { gpus };
    policy.overlay(Policy { glibc, gpu, ..Policy::default() });
    policy
}

fn parse(mut file: TomlFile, is_stack: bool) -> Result<Policy> {
    #[derive(Deserialize)]
    struct Headed {
        verify: Option<Policy>,
        #[serde(default, rename = "format")]
        _format: Format<1>,
    }
    let headed = file.parse::<Headed>()?.verify;
    let top = DeTable::parse(&file.text).map(|top| top.into_inner()).unwrap_or_default();
    let policy = match headed {
        Some(policy) => {
            let is_stray = |key: &&str| match is_stack {
                true => KEYS.contains(key),
                false => !["format", "verify"].contains(key),
            };
            if let Some(key) = top.keys().map(|key| &**key.get_ref()).find(is_stray) {
                let error = file.error_at(&[key], format!("`{key}` is outside the [verify] table"));
                return Err(error.help("move it into that table, or remove the [verify] line"));
            }
            policy
        }
        None => {
            // `format` has been checked, and is no key of the table. Blanks keep the line numbers.
            let stated = top.iter().find(|(key, _)| key.get_ref() == "format");
            if let Some(span) = stated.map(|(key, value)| key.span().start..value.span().end) {
                file.text.replace_range(span.clone(), &" ".repeat(span.len()));
            }
            file.parse()?
        }
    };
    check_exceptions(&file, &policy.exceptions).map(|()| policy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(text: &str, is_stack: bool) -> String {
        match parse(TomlFile { name: "c".into(), text: text.into() }, is_stack) {
            Ok(policy) => format!("glibc {}", policy.glibc.unwrap()),
            Err(error) => error.message(),
        }
    }

    #[test]
    fn a_key_counts_or_is_refused_at_its_line() {
        let excepting = |rule: &str| format!("[[exceptions]]\nrule = '{rule}'\npath = 'lib6'\n");
        let twice =
            format!("{}reason = 'r'\n{}reason = ''", excepting("glibc"), excepting("glibc"));
        for (text, is_stack, start) in [
            ("format = 1 # one\nglibc = '2.28'", false, "glibc 2.28"),
            ("format = 1\n[verify]\nglibc = '2.28'", false, "glibc 2.28"),
            ("rpath = true\n[verify]\nglibc = '2.28'", true, "glibc 2.28"),
            ("formats = 1\nglibc = '2.28'", false, "c:1: unknown key `formats`"),
            ("\ngpu = []\n[verify]\nglibc = '2.28'", true, "c:2: `gpu` is outside"),
            ("\nglbc = '2.17'\n[verify]", false, "c:2: `glbc` is outside"),
            (&format!("# lib6\n{}reason = 'r'", excepting("lib6")), false, "c:3: unknown rule"),
            (&twice, false, "c:7: an exception needs"),
        ] {
            let outcome = outcome(text, is_stack);
            assert!(outcome.starts_with(start), "{text}\n{outcome}");
        }
    }
}
