//! Running git.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::fetch::tool;
use crate::sys::process::Invocation;
use crate::sys::{Result, environment};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(600);

/// git, with none of the variables that a hook sets and that would lead it to another repository.
pub(super) fn git() -> Invocation {
    let mut variables = environment::all();
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"]
    {
        variables.remove(std::ffi::OsStr::new(name));
    }
    variables.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    Invocation::new("git").variables(variables).arg("--no-optional-locks")
}

pub(super) fn ask(folder: &Path, words: &[&str]) -> Result<String> {
    tool::stdout_of(&git().folder(folder).args(words), TIME_LIMIT)
}

pub(super) fn is_in_repository(folder: &Path) -> bool {
    folder.ancestors().any(|above| above.join(".git").exists())
}

/// The files below `folder` that git tracks. A checkout builds without git, or with one that
/// refuses it, and then has none.
pub fn tracked_in(folder: &Path) -> Vec<PathBuf> {
    let listed = is_in_repository(folder).then(|| ask(folder, &["ls-files", "-z"]).ok()).flatten();
    listed.unwrap_or_default().split_terminator('\0').map(Into::into).collect()
}

/// The tracked files below `folder` that differ from the commit.
pub fn edited_in(folder: &Path) -> Vec<PathBuf> {
    // `git diff` would rewrite the index.
    let status = ["status", "--porcelain", "-z", "-uno", "--no-renames", "--", "."];
    let list = || {
        let above = ask(folder, &["rev-parse", "--show-prefix"]).ok()?;
        let listed = ask(folder, &status).ok()?;
        let paths = listed.split_terminator('\0').filter_map(|line| {
            line.get(3..)?.strip_prefix(above.trim_end_matches('\n')).map(PathBuf::from)
        });
        Some(paths.collect())
    };
    is_in_repository(folder).then(list).flatten().unwrap_or_default()
}

/// What git ignores below `folder`; a folder stands for all in it. Nothing if git ignores `folder`
/// itself, which is then no part of that repository.
pub fn ignored_in(folder: &Path) -> Result<Vec<PathBuf>> {
    if !is_in_repository(folder) || ask(folder, &["check-ignore", "-q", "."]).is_ok() {
        return Ok(Vec::new());
    }
    let words = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    Ok(ask(folder, &words)?.split_terminator('\0').map(Into::into).collect())
}
