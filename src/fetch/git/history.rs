//! A copy of a repository for `git bisect` to work in. The original is only read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::command::{TIME_LIMIT, ask, git};
use super::{repository, submodules};
use crate::fetch::fetcher::Fetcher;
use crate::fetch::tool;
use crate::sys::paths::show;
use crate::sys::{Error, Result, files, process};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Good,
    Bad,
    Skip,
}

pub struct History {
    /// It has the repository in `.git`.
    root: PathBuf,
}

/// A [`History`] of a user's checkout, which has files too.
pub struct Workplace {
    pub history: History,
    /// The top of the user's repository, and the way from there to the folder that was named.
    original: PathBuf,
    below: PathBuf,
}

impl History {
    /// Has the history of `commits`, which are at least one, and none of their files.
    pub fn of_remote(
        fetcher: &Fetcher<'_>,
        url: &str,
        commits: &[&str],
        root: PathBuf,
    ) -> Result<Self> {
        fetcher.permit(url)?;
        repository::copy_history(url, &root.join(".git"), commits)?;
        Ok(Self { root })
    }

    /// It borrows the original's objects, so it costs next to nothing.
    fn of_checkout(original: &Path, root: PathBuf) -> Result<Self> {
        if !root.join(".git").exists() {
            let clone = ["clone", "-q", "--shared", "--no-checkout", "--template=", "--"];
            tool::stdout_of(&git().args(clone).arg(original).arg(&root), TIME_LIMIT)?;
        }
        Ok(Self { root })
    }

    fn git(&self, words: &[&str]) -> Result<String> {
        let own = ["--git-dir=.git", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0"];
        Ok(ask(&self.root, &[&own, words].concat())?.trim_end().into())
    }

    /// The clone of a shallow checkout has only what its branches lead to.
    fn require(&self, commit: &str, original: &Path) -> Result<()> {
        let fetch =
            ["fetch", "-q", "--update-shallow", "--no-recurse-submodules", "origin", commit];
        let found = self.git(&["cat-file", "-e", commit]).or_else(|_| self.git(&fetch));
        process::check_interrupt()?;
        found.map(drop).map_err(|_| {
            Error::new(format!("{} has no commit {commit}", show(original))).help("fetch it there")
        })
    }

    /// Also each submodule that the user has checked out.
    fn check_out(&self, commit: &str, original: &Path) -> Result<()> {
        self.require(commit, original)?;
        self.git(&["checkout", "-q", "--force", "--no-recurse-submodules", "--detach", commit])?;
        self.git(&["clean", "-qffdx"])?;
        for submodule in submodules::listed_in(&self.root, &[])? {
            let original = original.join(&submodule.path);
            let entry = self.git(&["ls-tree", commit, "--", &submodule.path.to_string_lossy()])?;
            let pinned =
                entry.strip_prefix("160000 commit ").and_then(|own| own.split('\t').next());
            if let Some(pinned) = pinned.filter(|_| original.join(".git").exists()) {
                let inner = Self::of_checkout(&original, self.root.join(&submodule.path))?;
                inner.check_out(pinned, &original)?;
            }
        }
        Ok(())
    }

    /// The first line of a commit's message.
    pub fn subject(&self, commit: &str) -> Result<String> {
        let text = self.git(&["cat-file", "commit", commit])?;
        let message = text.split_once("\n\n").map_or("", |(_, message)| message);
        Ok(message.lines().next().unwrap_or_default().into())
    }

    /// The commits that may be the first bad one, the newest first: one, unless some were skipped.
    ///
    /// `judge` is also given the number of commits that are still in question.
    pub fn bisect(
        &self,
        [good, bad]: [&str; 2],
        judge: &mut dyn FnMut(&str, usize) -> Result<Mark>,
    ) -> Result<Vec<String>> {
        self.git(&["update-ref", "--no-deref", "HEAD", bad])?;
        self.git(&["rev-parse", "--verify", good])?;
        let mut marks = BTreeMap::from([(good.to_owned(), Mark::Good), (bad.into(), Mark::Bad)]);
        // git also fails when only skipped commits are left, or when it has no files to show the
        // guilty one with. So its refs say how it ended, and its error is kept for want of an answer.
        let mut last = self.git(&["bisect", "start", "--no-checkout", bad, good, "--"]);
        loop {
            let list = ["rev-list", "--topo-order", "bisect/bad", "--not"];
            let suspects = self.git(&[&list[..], &["--glob=refs/bisect/good-*"]].concat());
            let next = self.git(&["rev-parse", "--verify", "BISECT_HEAD"]);
            process::check_interrupt()?;
            let (suspects, next) = match (suspects, next) {
                (Ok(suspects), Ok(next)) => {
                    (Vec::from_iter(suspects.lines().map(Into::into)), next)
                }
                (Err(error), _) | (_, Err(error)) => return Err(last.err().unwrap_or(error)),
            };
            if marks.contains_key(&next) {
                let is_open = |commit: &String| !marks.contains_key(commit);
                return match suspects.is_empty() || suspects.iter().any(is_open) {
                    true => Err(last.err().unwrap_or_else(|| Error::new("git bisect has stopped"))),
                    false => Ok(suspects),
                };
            }
            let mark = judge(&next, suspects.len())?;
            let word = match mark {
                Mark::Good => "good",
                Mark::Bad => "bad",
                Mark::Skip => "skip",
            };
            last = self.git(&["bisect", word, &next]);
            marks.insert(next, mark);
        }
    }
}

impl Workplace {
    /// `folder` is anywhere in the user's checkout, which must have `commits`.
    pub fn new(folder: &Path, commits: &[&str], root: PathBuf) -> Result<Self> {
        let folder = folder.canonicalize().map_err(files::naming(folder))?;
        let original = folder.ancestors().find(|above| above.join(".git").exists());
        let no_git = || Error::new(format!("{} is in no git repository", show(&folder)));
        let original = original.ok_or_else(no_git)?.to_owned();
        let history = History::of_checkout(&original, root)?;
        commits.iter().try_for_each(|commit| history.require(commit, &original))?;
        let below = folder.components().skip(original.components().count()).collect();
        Ok(Self { history, original, below })
    }

    /// Returns the folder that stands for the user's. A commit may not have it.
    pub fn check_out(&self, commit: &str) -> Result<PathBuf> {
        self.history.check_out(commit, &self.original)?;
        Ok(self.history.root.join(&self.below))
    }
}
