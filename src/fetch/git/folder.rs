//! A user's own checkout, which git may read and never write.

use std::path::{Path, PathBuf};

use super::command::{TIME_LIMIT, ask, git, is_in_repository};
use crate::fetch::index::Index;
use crate::fetch::tool;
use crate::format::digest::Digest;
use crate::store::{self, Area, Store};
use crate::sys::{Result, files};

/// The commit that is checked out, if it has this folder.
pub fn commit_of(folder: &Path) -> Result<Option<String>> {
    if !is_in_repository(folder) {
        return Ok(None);
    }
    let Ok(listed) = ask(folder, &["rev-parse", "HEAD", "HEAD:./"]) else {
        // Having no commit of it is fine. A repository that git refuses to open is not.
        let is_top = folder.join(".git").exists();
        return if is_top {
            ask(folder, &["rev-parse", "--git-dir"]).map(|_| None)
        } else {
            Ok(None)
        };
    };
    Ok(listed.lines().next().map(Into::into))
}

/// Whether the files of `index` are other than `commit` has them. `parts` are those that it lists.
pub fn is_dirty(store: &Store, index: &Index, parts: &[PathBuf], commit: &str) -> Result<bool> {
    let id = Digest::of(format!("{commit} {} {:?} {parts:?}", index.digest, index.root)).short();
    let memo = store.area(Area::Records).join(format!("dirty-{id}"));
    if let Ok(known @ ("true" | "false")) = files::read_text(&memo, 10).as_deref() {
        store::touch(&memo);
        return Ok(known == "true");
    }
    let about_parts = |words: &[&str]| {
        let command = git().folder(&index.root).arg("--literal-pathspecs").args(words).arg("--");
        let parts = if parts.is_empty() { &[".".into()] } else { parts };
        tool::stdout_of(
            &command.args(parts.iter().map(|part| Path::new(".").join(part))),
            TIME_LIMIT,
        )
    };
    // An untracked file counts if the build sees it, whether or not git ignores it.
    let sees_untracked = || -> Result<bool> {
        let listed = about_parts(&["ls-files", "-z", "--others"])?;
        let untracked: foldhash::HashSet<&Path> = listed.split('\0').map(Path::new).collect();
        Ok(index.files.iter().any(|entry| untracked.contains(&*entry.path)))
    };
    // `status` takes a file that is marked assume-unchanged or skip-worktree on trust.
    let hides_edit = || -> Result<bool> {
        let listed = about_parts(&["ls-files", "-z", "-v", "--stage"])?;
        let mut marked =
            listed.split('\0').filter(|line| !line.starts_with('H')).filter_map(|line| {
                let (about, path) = line.split_once('\t')?;
                let is_file =
                    index.root.join(path).symlink_metadata().is_ok_and(|found| found.is_file());
                Some((about.split(' ').nth(2)?, path)).filter(|_| is_file)
            });
        let differs = |(hash, path)| {
            !ask(&index.root, &["hash-object", "--", path]).is_ok_and(|now| now.trim() == hash)
        };
        Ok(marked.any(differs))
    };
    let changes = about_parts(&["status", "--porcelain", "--untracked-files=no"])?;
    let is_dirty = !changes.is_empty() || sees_untracked()? || hides_edit()?;
    // Only time is lost if the store cannot be written.
    _ = files::replace(&memo, is_dirty.to_string().as_bytes(), 0o644);
    Ok(is_dirty)
}

/// The words of a `git describe` without `--dirty`, and what that would add to a dirty checkout's.
pub(super) fn without_dirty(words: &[String]) -> (Vec<&str>, Option<&str>) {
    let (mut kept, mut mark) = (vec!["describe"], None);
    for word in words {
        match word.split_once('=').unwrap_or((word, "-dirty")) {
            ("--dirty", own) => mark = Some(own),
            ("--broken", _) => mark = mark.or(Some("-dirty")),
            _ => kept.push(word),
        }
    }
    (kept, mark)
}

/// What `git describe` prints in `folder`. With `--dirty`, git itself would rewrite the index.
pub fn describe(folder: &Path, words: &[String]) -> Option<String> {
    let (words, mark) = without_dirty(words);
    let text = ask(folder, &words).ok()?;
    let changes = || ask(folder, &["status", "--porcelain", "--untracked-files=no"]);
    Some(match mark {
        Some(mark) if !changes().ok()?.is_empty() => format!("{}{mark}\n", text.trim_end()),
        _ => text,
    })
}

/// Makes `folder` a repository whose one commit has all its files, whatever the user's settings.
pub fn commit_all(folder: &Path, message: &str, tag: Option<&str>) -> Result<()> {
    let mut command = git().folder(folder);
    let own =
        ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].map(|name| (name.into(), "/dev/null".into()));
    command.variables.get_or_insert_default().extend(own);
    let command = command.args(["-c", "user.name=stage", "-c", "user.email=stage@localhost"]);
    let steps: [&[&str]; 3] = [
        &["-c", "init.defaultBranch=main", "init", "-q"],
        &["add", "--all", "--force"],
        &["commit", "-q", "-m", message],
    ];
    let run = |words: &[&str]| tool::stdout_of(&command.clone().args(words), TIME_LIMIT).map(drop);
    steps.into_iter().try_for_each(run)?;
    tag.map_or(Ok(()), |tag| run(&["tag", "-m", tag, "--", tag]))
}
