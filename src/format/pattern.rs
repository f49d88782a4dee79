//! Globs over the paths of a tree.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::sys::paths;

/// `*` stays within a folder, `**` crosses folders, and a folder that matches takes its contents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// `None` for a plain path, which most are.
    glob: Option<Glob>,
    /// Made on first use: a run reads many globs that it never asks.
    matcher: OnceLock<GlobMatcher>,
}

impl Pattern {
    pub fn matches(&self, path: &Path) -> bool {
        let Some(glob) = &self.glob else { return path.starts_with(&self.text) };
        let matcher = self.matcher.get_or_init(|| glob.compile_matcher());
        path.ancestors().any(|part| matcher.is_match(part))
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
            let parsed = GlobBuilder::new(&text).literal_separator(true).build();
            glob = Some(parsed.map_err(|error| error.to_string())?);
        }
        Ok(Self { text, glob, matcher: OnceLock::new() })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        Pattern::try_from(pattern.to_owned()).unwrap().matches(path.as_ref())
    }

    #[test]
    fn a_star_stays_in_its_folder_and_a_folder_takes_its_contents() {
        assert!(matches("lib/*.a", "lib/x.a") && !matches("lib/*.a", "lib/deep/x.a"));
        assert!(matches("**/*.a", "lib/deep/x.a") && matches("./share/d*/", "share/doc/x"));
        for outside in ["", ".", "/lib", "../lib", "lib/[a"] {
            assert!(Pattern::try_from(outside.to_owned()).is_err(), "{outside}");
        }
    }

    #[test]
    fn a_plain_path_matches_what_its_glob_would() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut path = || {
            let parts = (0..random.usize(1..4)).map(|_| ["a", "ab", "a.b"][random.usize(..3)]);
            parts.collect::<Vec<_>>().join("/")
        };
        for _ in 0..200 {
            let (plain, path) = (path(), path());
            let glob = plain.replace('a', "[a]");
            assert_eq!(matches(&plain, &path), matches(&glob, &path), "{plain} {path}");
        }
    }
}
