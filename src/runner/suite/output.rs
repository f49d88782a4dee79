//! The folder that a run fills: what it built, its reports, and a bundle for each failure.

use std::path::{Path, PathBuf};

use crate::store;
use crate::sys::paths::show;
use crate::sys::scratch::Lock;
use crate::sys::{Error, Result, files};

/// Says that the folder is ours to clear, and is locked while a run uses it.
const MARKER: &str = ".stage-test";
const BUILD: &str = "build";
const FAILURES: &str = "failures";
const JUNIT: &str = "junit.xml";
const SUMMARY: &str = "summary.md";
const SLUG_LIMIT: usize = 80;

pub struct Output {
    /// As the user would name it.
    pub named: PathBuf,
    root: PathBuf,
    _lock: Lock,
}

impl Output {
    /// Nothing of an earlier run is kept: a program built against an older tree could be run.
    pub fn claim(named: PathBuf, on_wait: impl FnOnce()) -> Result<Self> {
        let root = files::real_path(&named)?;
        if !files::list(&root)?.is_empty() && !root.join(MARKER).exists() {
            let cause = "is not empty, and stage test did not make it; choose another --output";
            return Err(Error::new(format!("{} {cause}", show(named))));
        }
        let lock = Lock::exclusive(&root.join(MARKER), on_wait)?;
        for name in [JUNIT, SUMMARY, FAILURES, BUILD] {
            files::remove(&root.join(name))?;
        }
        store::tag_as_cache(&root.join(BUILD))?;
        Ok(Self { named, root, _lock: lock })
    }

    pub fn build(&self) -> PathBuf {
        self.root.join(BUILD)
    }

    /// A folder that no other failure of this run has, relative to the output folder.
    pub fn new_bundle(&self, test: &str) -> PathBuf {
        let first = Path::new(FAILURES).join(slug(test));
        let others =
            (2..).map(|number| Path::new(FAILURES).join(format!("{}-{number}", slug(test))));
        let mut places = [first].into_iter().chain(others);
        places.find(|place| !self.join(place).exists()).unwrap_or_default()
    }

    pub fn join(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, markdown: &str, junit: &str) -> Result<()> {
        files::replace(&self.root.join(SUMMARY), markdown.as_bytes(), 0o644)?;
        files::replace(&self.root.join(JUNIT), junit.as_bytes(), 0o644)
    }
}

/// Whether a file marks its folder as a cache or a run's output, where no test's source lies.
pub fn is_marker(file: &Path) -> bool {
    file.ends_with(MARKER) || file.ends_with(store::CACHE_TAG)
}

/// Any text as a file name that every artifact store takes.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if slug.is_empty() {
        "test".into()
    } else {
        slug[slug.len().saturating_sub(SLUG_LIMIT)..].trim_start_matches('-').into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_one_short_plain_file_name() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let pieces =
                ["a", "Z_9", "/", "..", "-", " ", "é", "\n", "\0", "AVeryLongNameOfATestCase"];
            let text: String =
                (0..random.usize(..12)).flat_map(|_| random.choice(pieces)).collect();
            let slug = slug(&text);
            let is_plain =
                slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            assert!(
                is_plain && (1..=SLUG_LIMIT).contains(&slug.len()) && !slug.starts_with('-'),
                "{slug}"
            );
        }
    }
}
