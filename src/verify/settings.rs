//! Verify settings as people write them, in a stack or in a file of their own.

use std::path::Path;

use serde::Deserialize;

use super::RULES;
use crate::manifest::{Exception, Policy};
use crate::stored::Format;
use crate::typed::{self, TypedFile};

/// The rule's own name for what a user typed.
pub fn rule_named(name: &str) -> Result<&'static str, String> {
    let names = || RULES.iter().map(|rule| rule.topic.name);
    names().find(|known| *known == name.trim()).ok_or_else(|| typed::unknown("rule", name, names()))
}

/// Reads `--config FILE`: a stack's `[verify]` table, with or without that heading.
pub fn read(path: &Path) -> Result<Policy, typed::Error> {
    #[derive(Deserialize)]
    struct Headed {
        verify: Option<Policy>,
        #[serde(default, rename = "format")]
        _format: Format<1>,
    }
    let mut file = TypedFile::read(path)?;
    let policy = match file.parse::<Headed>()?.verify {
        Some(policy) => policy,
        None => {
            // `format` has been checked, and is no key of the table. Line numbers stay.
            let live = |line: &'_ str| {
                if line.trim_start().starts_with("format") { String::new() } else { line.into() }
            };
            file.text = file.text.lines().map(live).collect::<Vec<_>>().join("\n");
            file.parse()?
        }
    };
    check_exceptions(&file, &policy.exceptions).map(|()| policy)
}

pub fn check_exceptions(file: &TypedFile, exceptions: &[Exception]) -> Result<(), typed::Error> {
    for Exception { rule, path, reason } in exceptions {
        rule_named(rule).map_err(|message| file.error(rule, message))?;
        if reason.trim().is_empty() {
            return Err(file.error(&path.to_string(), "an exception needs a `reason`"));
        }
    }
    Ok(())
}
