//! A copy of a repository for `git bisect` to work in. The original is only read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::command::{TIME_LIMIT, ask, git};
use super::original::Original;
use super::{repository, submodules};
use crate::fetch::fetcher::{Fetcher, Network};
use crate::fetch::location::is_local;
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
    /// Options for git. They may hold a secret, so they are not written into the repository.
    settings: Vec<String>,
}

/// A [`History`] of a user's checkout, which has files too.
pub struct Workplace {
    pub history: History,
    /// The top of the user's repository, and the way from there to the folder that was named.
    top: PathBuf,
    below: PathBuf,
    original: Original,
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
        Ok(Self { root, settings: Vec::new() })
    }

    /// It borrows the original's objects, so it costs next to nothing.
    fn of_checkout(original: &Path, root: PathBuf, network: Network) -> Result<Self> {
        if !root.join(".git").exists() {
            let clone = ["clone", "-q", "--shared", "--no-checkout", "--template=", "--"];
            tool::stdout_of(&git().args(clone).arg(original).arg(&root), TIME_LIMIT)?;
        }
        Ok(Self { root, settings: promisors(original, network) })
    }

    fn git(&self, words: &[&str]) -> Result<String> {
        let own = ["--git-dir=.git", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0"];
        let settings = Vec::from_iter(self.settings.iter().flat_map(|own| ["-c", own.as_str()]));
        Ok(ask(&self.root, &[&own[..], &settings, words].concat())?.trim_end().into())
    }

    /// The clone of a shallow checkout has only what its branches lead to.
    fn require(&self, commit: &str, original: &Path) -> Result<()> {
        let from = original.to_string_lossy();
        let fetch =
            ["fetch", "-q", "--update-shallow", "--no-recurse-submodules", "--", &from, commit];
        let found = self.git(&["cat-file", "-e", commit]).or_else(|_| self.git(&fetch));
        process::check_interrupt()?;
        found.map(drop).map_err(|_| {
            Error::new(format!("{} has no commit {commit}", show(original))).help("fetch it there")
        })
    }

    /// Also the submodules that `parts` reach, except those that the user does without.
    fn check_out(&self, commit: &str, original: &Original, parts: &[PathBuf]) -> Result<()> {
        let pinned = submodules::gitlinks(&self.git(&["ls-tree", "-rz", commit])?);
        // git leaves the files of a submodule that is gone, also among those that took its place.
        let earlier = submodules::gitlinks(&self.git(&["ls-files", "-z", "--stage"])?);
        for path in earlier.keys().filter(|path| !pinned.contains_key(*path)) {
            files::remove(&self.root.join(path))?;
        }
        self.git(&["checkout", "-q", "--force", "--no-recurse-submodules", "--detach", commit])?;
        self.git(&["clean", "-qffdx"])?;
        for submodule in submodules::listed_in(&self.root, parts)? {
            let Some(commit) = pinned.get(&submodule.path) else { continue };
            let Some(original) = original.of_submodule(&submodule) else { continue };
            let inner = Self::of_submodule(&original, self.root.join(&submodule.path), commit);
            let inner = inner.map_err(|error| {
                let help = format!(
                    "clone it to .git/modules/{}, or fetch it there",
                    show(&submodule.name)
                );
                error.context(format!("the submodule {}", show(&submodule.path))).help(help)
            })?;
            inner.check_out(commit, &original, &submodule.parts(parts))?;
        }
        Ok(())
    }

    /// From the first of the original's repositories that has `commit`.
    fn of_submodule(original: &Original, root: PathBuf, commit: &str) -> Result<Self> {
        for repository in original.repositories() {
            let copy = Self::of_checkout(&repository, root.clone(), original.network);
            if let Some(copy) = copy.ok().filter(|own| own.require(commit, &repository).is_ok()) {
                return Ok(copy);
            }
            process::check_interrupt()?;
            files::remove(&root)?;
        }
        Err(Error::new(format!("no repository that can be reached has its commit {commit}")))
    }

    /// The first line of a commit's message.
    pub fn subject(&self, commit: &str) -> Result<String> {
        let text = self.git(&["cat-file", "commit", commit])?;
        let message = text.split_once("\n\n").map_or("", |(_, message)| message);
        Ok(message.lines().next().unwrap_or_default().into())
    }

    /// Those of `commits` that no other descends from.
    pub fn newest(&self, commits: &[String]) -> Result<Vec<String>> {
        let words =
            ["merge-base", "--independent"].into_iter().chain(commits.iter().map(|own| &**own));
        Ok(self.git(&Vec::from_iter(words))?.lines().map(Into::into).collect())
    }

    /// git would blame the commit at which a shallow clone ends for all that came before.
    fn require_range(&self, good: &str, bad: &str) -> Result<()> {
        for first in self.git(&["rev-list", "--max-parents=0", bad, "--not", good])?.lines() {
            let text = self.git(&["cat-file", "commit", first])?;
            if text.lines().nth(1).is_some_and(|line| line.starts_with("parent ")) {
                let cause = format!("the repository is shallow, and has nothing before {first}");
                return Err(Error::new(cause).help("run `git fetch --unshallow` there"));
            }
        }
        let unrelated = |_| Error::new(format!("{good} and {bad} have no history in common"));
        if self.git(&["merge-base", good, bad]).map_err(unrelated)? == bad {
            let cause = format!(
                "the bad commit, {bad}, is older than the good one, {good}, so it lacks a fix"
            );
            let help = "to find the fix, swap the trees and have the command fail where it passed";
            return Err(Error::new(cause).help(help));
        }
        Ok(())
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
        self.require_range(good, bad)?;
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

/// The settings with which a copy fetches the files that a partial clone lacks, from where it would.
fn promisors(original: &Path, network: Network) -> Vec<String> {
    // git fails if there is none.
    let listed = ask(original, &["config", "--bool", "--get-regexp", r"^remote\..*\.promisor$"]);
    let listed = listed.unwrap_or_default();
    let remotes = listed.lines().filter_map(|line| line.strip_suffix(".promisor true"));
    let urls =
        remotes.filter_map(|remote| ask(original, &["config", &format!("{remote}.url")]).ok());
    let urls = urls.filter(|url| network == Network::Online || is_local(url));
    let settings = urls.enumerate().flat_map(|(index, url)| {
        [format!("url={}", url.trim_end()), "promisor=true".into()]
            .map(|setting| format!("remote.promisor-{index}.{setting}"))
    });
    settings.collect()
}

impl Workplace {
    /// `folder` is anywhere in the user's checkout, which must have `commits`.
    pub fn new(folder: &Path, commits: &[&str], root: PathBuf, network: Network) -> Result<Self> {
        let folder = folder.canonicalize().map_err(files::naming(folder))?;
        let original = folder.ancestors().find(|above| above.join(".git").exists());
        let no_git = || Error::new(format!("{} is in no git repository", show(&folder)));
        let original = original.ok_or_else(no_git)?.to_owned();
        let history = History::of_checkout(&original, root, network)?;
        commits.iter().try_for_each(|commit| history.require(commit, &original))?;
        let below = folder.components().skip(original.components().count()).collect();
        Ok(Self { history, original: Original::new(&original, network), top: original, below })
    }

    /// Returns the folder that stands for the user's. A commit may not have it.
    pub fn check_out(&self, commit: &str) -> Result<PathBuf> {
        self.history.require(commit, &self.top)?;
        self.history.check_out(commit, &self.original, std::slice::from_ref(&self.below))?;
        Ok(self.history.root.join(&self.below))
    }
}
