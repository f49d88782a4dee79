//! Globs over the paths of a tree.

use std::fmt;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::sys::paths;

/// `*` stays within a folder, `**` crosses folders, and a folder that matches takes its contents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// `None` for a plain path, which most are; compiling a glob is the slow part of a no-op build.
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn matches(&self, path: &Path) -> bool {
        match &self.glob {
            Some(glob) => path.ancestors().any(|part| glob.is_match(part)),
            None => path.starts_with(&self.text),
        }
    }

    pub fn any(patterns: &[Self], path: &Path) -> bool {
        patterns.iter().any(|pattern| pattern.matches(path))
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let text = written.trim().trim_start_matches("./").trim_end_matches('/').to_owned();
        if paths::confine(Path::new(&text)).is_none_or(|path| path.as_os_str().is_empty()) {
            return Err(format!("`{written}` must be a relative path or glob inside the tree"));
        }
        let mut glob = None;
        if text.contains(['*', '?', '[', '{', '\\']) {
            let built = GlobBuilder::new(&text).literal_separator(true).build();
            glob = Some(built.map_err(|error| error.to_string())?.compile_matcher());
        }
        Ok(Self { text, glob })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
