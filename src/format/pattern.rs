//! Globs over the paths of a tree.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::sys::paths;

/// `*` stays within a folder, `**` crosses folders, and a folder that matches takes its contents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// `None` for a plain path, which most are.
    glob: Option<Glob>,
}

/// Compiling and running a glob is slow, so that waits for a path with the right ends.
#[derive(Clone, Debug)]
struct Glob {
    start: String,
    end: String,
    parsed: globset::Glob,
    compiled: OnceLock<GlobMatcher>,
}

impl Glob {
    fn new(text: &str) -> Result<Self, globset::Error> {
        let parts = || text.split(['*', '?', '[', ']', '{', '}', '\\']);
        Ok(Self {
            start: parts().next().unwrap_or("").into(),
            // `**/` may stand for nothing at all.
            end: parts().next_back().unwrap_or("").trim_start_matches('/').into(),
            parsed: GlobBuilder::new(text).literal_separator(true).build()?,
            compiled: OnceLock::new(),
        })
    }

    fn matches(&self, path: &Path) -> bool {
        paths::bytes(path).starts_with(self.start.as_bytes())
            && paths::bytes(path).ends_with(self.end.as_bytes())
            && self.compiled.get_or_init(|| self.parsed.compile_matcher()).is_match(path)
    }
}

impl Pattern {
    pub fn matches(&self, path: &Path) -> bool {
        match &self.glob {
            Some(glob) => path.ancestors().any(|part| glob.matches(part)),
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
            glob = Some(Glob::new(&text).map_err(|error| error.to_string())?);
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
    fn the_ends_of_a_glob_refuse_nothing_that_it_matches() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut joined = |parts: &[&str]| -> String {
            (0..random.usize(1..5)).map(|_| parts[random.usize(..parts.len())]).collect()
        };
        for _ in 0..300 {
            let text =
                joined(&["a", "b", "/", "*", "**", "**/", "/**", "?", "[ab]", "{a,b/}", "\\a"]);
            let Ok(glob) = Glob::new(&text) else { continue };
            let whole = glob.parsed.compile_matcher();
            for _ in 0..30 {
                let path = joined(&["a", "b", "a/b", "b/a"]);
                assert_eq!(glob.matches(path.as_ref()), whole.is_match(&path), "{text} {path}");
            }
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
