//! The folder that a run fills: what it built or compiled, its reports, and a bundle for each failure.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::{HashMap, HashSet};

use super::origin::Origin;
use super::shard::Shard;
use crate::store;
use crate::sys::paths::show;
use crate::sys::scratch::{Lock, Scratch};
use crate::sys::{Error, Result, files};

/// Says that the folder is ours to clear, and is locked while a run uses it.
const MARKER: &str = ".stage-test";
pub const BUILD: &str = "build";
/// In the build folder: the working copy of the source.
pub const SOURCE: &str = "source";
/// What `--build-only` makes of the build folder, and the file in it that says what to run.
pub const BUILT: &str = "built";
pub const PLAN: &str = "stage-suite.json";
pub const RESULTS: &str = "results.json";
const FAILURES: &str = "failures";
pub const KERNELS: &str = "kernels";
const COMPILES: &str = "compiles";
pub const JUNIT: &str = "junit.xml";
const SUMMARY: &str = "summary.md";
const LIT_FENCE: &str = "\
# Keeps a lit suite around this folder from taking the copies in it for tests.
import os
config.excludes = os.listdir(os.path.dirname(__file__))
";
const SLUG_LIMIT: usize = 80;

pub struct Output {
    /// As the user would name it.
    pub named: PathBuf,
    root: PathBuf,
    attempts: AtomicUsize,
    /// By the name of its test.
    folder_names: OnceLock<HashMap<String, String>>,
    _lock: Lock,
    _temporary: Option<Scratch>,
}

impl Output {
    /// Nothing of an earlier run is kept: a program built against an older tree could be run.
    pub fn claim(
        named: PathBuf,
        keeps_built: bool,
        origin: Option<&Origin>,
        on_wait: impl FnOnce(),
    ) -> Result<Self> {
        let root = files::real_path(&named)?;
        // An artifact store may have dropped the marker, as a hidden file.
        let has_built = || root.join(BUILT).join(PLAN).exists();
        if !files::list(&root)?.is_empty() && !root.join(MARKER).exists() && !has_built() {
            let cause = "is not empty, and stage test did not make it; choose another --output";
            return Err(Error::new(format!("{} {cause}", show(named))));
        }
        let lock = Lock::exclusive(&root.join(MARKER), on_wait)?;
        check_owner(&named, origin)?;
        Origin::record(origin, &root)?;
        files::replace(&root.join("lit.local.cfg"), LIT_FENCE.as_bytes(), 0o644)?;
        let built = (has_built() && !keeps_built).then_some(BUILT);
        for name in
            [JUNIT, SUMMARY, RESULTS, FAILURES, KERNELS, COMPILES, BUILD].into_iter().chain(built)
        {
            files::remove(&root.join(name))?;
        }
        store::tag_as_cache(&root.join(BUILD))?;
        let (attempts, folder_names) = Default::default();
        Ok(Self { named, root, attempts, folder_names, _lock: lock, _temporary: None })
    }

    /// One that is removed on drop.
    pub fn temporary() -> Result<Self> {
        let scratch = Scratch::temporary()?;
        let output = Self::claim(scratch.join("output"), false, None, || ())?;
        Ok(Self { _temporary: Some(scratch), ..output })
    }

    pub fn source(&self) -> PathBuf {
        self.build().join(SOURCE)
    }

    /// A place that no other attempt of any run has.
    pub fn new_attempt(&self) -> PathBuf {
        let number = self.attempts.fetch_add(1, Ordering::Relaxed);
        self.build().join(format!("attempt-{}-{number}", std::process::id()))
    }

    pub fn build(&self) -> PathBuf {
        self.root.join(BUILD)
    }

    /// Gives each test a folder name that no other has, and that is the same in each run and shard.
    pub fn name_folders<'a>(&self, tests: impl Iterator<Item = &'a str>) {
        let (mut uses, mut taken) = (HashMap::<String, usize>::default(), HashSet::default());
        let named = tests.map(|test| {
            let mut name = slug(test);
            let count = uses.entry(name.clone()).or_insert(1);
            while !taken.insert(name.clone()) {
                *count += 1;
                name = format!("{}-{count}", slug(test));
            }
            (test.to_owned(), name)
        });
        _ = self.folder_names.set(named.collect());
    }

    fn folder_name(&self, test: &str) -> String {
        let named = self.folder_names.get().and_then(|names| names.get(test));
        named.cloned().unwrap_or_else(|| slug(test))
    }

    /// The place of a test's bundle, relative to the output folder.
    pub fn bundle(&self, test: &str) -> PathBuf {
        Path::new(FAILURES).join(self.folder_name(test))
    }

    /// For the code objects that a test compiled as it ran.
    pub fn kernels(&self, test: &str) -> PathBuf {
        self.root.join(KERNELS).join(self.folder_name(test))
    }

    pub fn compiles(&self, test: &str) -> PathBuf {
        compiles_of(&self.root, &self.folder_name(test))
    }

    pub fn join(&self, path: &Path) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, markdown: &str, junit: &str, results: &str) -> Result<()> {
        files::replace(&self.root.join(RESULTS), results.as_bytes(), 0o644)?;
        files::replace(&self.root.join(SUMMARY), markdown.as_bytes(), 0o644)?;
        files::replace(&self.root.join(JUNIT), junit.as_bytes(), 0o644)
    }
}

/// The file that says whose a folder in [`KERNELS`] is, and how its code was compiled.
pub fn compiles_of(output: &Path, folder_name: &str) -> PathBuf {
    output.join(COMPILES).join(format!("{folder_name}.json"))
}

/// The file that names the test whose program is built in `folder`.
pub fn test_name_of(folder: &Path) -> PathBuf {
    folder.with_extension("test-name")
}

/// The output folder, unless `--output` names one.
pub fn usual(suite: &str, shard: Option<Shard>) -> PathBuf {
    let shard = shard.map(|own| format!("-shard-{}-of-{}", own.index, own.count));
    Path::new("stage-test").join(slug(suite) + &shard.unwrap_or_default())
}

/// Refuses a default output folder that has the results of another suite.
pub fn check_owner(folder: &Path, origin: Option<&Origin>) -> Result<()> {
    origin.filter(|_| folder.join(RESULTS).exists()).map_or(Ok(()), |own| own.check(folder))
}

/// Removes the reports of an earlier run, which would stand for one that stops early. A baseline stays.
pub fn forget_reports(folder: &Path, baselines: &[PathBuf]) -> Result<()> {
    if !folder.join(MARKER).exists() {
        return Ok(());
    }
    let baselines: Vec<PathBuf> = baselines.iter().flat_map(fs_err::canonicalize).collect();
    let folder = fs_err::canonicalize(folder)?;
    let is_baseline = baselines.contains(&folder) || baselines.contains(&folder.join(JUNIT));
    let mut names = [RESULTS, SUMMARY].into_iter().chain((!is_baseline).then_some(JUNIT));
    names.try_for_each(|name| files::remove(&folder.join(name)))
}

/// Whether a file marks its folder as a cache or a run's output, where no test's source lies.
pub fn is_marker(file: &Path) -> bool {
    file.ends_with(MARKER) || file.ends_with(PLAN) || file.ends_with(store::CACHE_TAG)
}

/// Whether a folder holds outputs or caches, and nothing else.
pub fn holds_only_outputs(folder: &Path) -> bool {
    let entries = files::list(folder).unwrap_or_default();
    let is_output = |entry: &PathBuf| !entry.is_symlink() && holds_only_outputs(entry);
    entries.iter().any(|entry| is_marker(entry))
        || (!entries.is_empty() && entries.iter().all(is_output))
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
