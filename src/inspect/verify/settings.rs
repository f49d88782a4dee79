//! Verify settings as people write them, in a stack or in a file of their own.

use std::path::Path;

use serde::Deserialize;

use crate::format::json::Format;
use crate::format::toml_file::TomlFile;
use crate::model::manifest::{Policy, check_exceptions};
use crate::sys::Result;

/// Reads `--config FILE`: a stack's `[verify]` table, with or without that heading.
pub fn read(path: &Path) -> Result<Policy> {
    #[derive(Deserialize)]
    struct Headed {
        verify: Option<Policy>,
        #[serde(default, rename = "format")]
        _format: Format<1>,
    }
    let mut file = TomlFile::read(path)?;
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
