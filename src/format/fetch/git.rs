//! Git sources, through the user's own git and so with their credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::lock::Commit;
use super::{FetchError, Fetcher};
use crate::format::digest::Digest;
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::store::{self, Area};
use crate::sys::{Error, Result, environment, files, http, paths};

const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);
/// A checkout must have the same bytes whatever the user's settings, and a stall must end.
const SETTINGS: [&str; 7] = [
    "core.autocrlf=false",
    "core.eol=lf",
    "core.symlinks=true",
    "core.attributesFile=/dev/null",
    "gc.auto=0",
    "http.lowSpeedLimit=100",
    "http.lowSpeedTime=300",
];

struct Git<'a> {
    url: &'a str,
    repository: PathBuf,
}

impl Git<'_> {
    fn command(&self) -> Invocation {
        let mut variables = environment::all();
        // These are set inside a git hook, and would lead us into the user's repository.
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            variables.remove(std::ffi::OsStr::new(name));
        }
        variables.insert("GIT_DIR".into(), self.repository.clone().into());
        variables.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        Invocation::new("git")
            .variables(variables)
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
    }

    fn finish(&self, command: Invocation) -> Result<String> {
        let name = http::redact(self.url);
        let fault = |error: Error| {
            Error::of(FetchError::Failed {
                cause: error.to_string().replace(self.url, &name),
                name: name.clone(),
            })
        };
        command.output(TIME_LIMIT).map_err(fault)
    }

    fn run(&self, words: &[&str]) -> Result<String> {
        self.finish(self.command().args(words))
    }

    fn create(&self) -> Result<()> {
        fs_err::create_dir_all(&self.repository)?;
        self.run(&["init", "-q", "--bare", "--template="]).map(drop)
    }
}

/// The commit that `rev` is locked to.
pub fn commit(fetcher: &Fetcher<'_>, url: &str, written: &str, rev: &str) -> Result<String> {
    if let Ok(commit) = Commit::try_from(rev.to_owned()) {
        return Ok(commit.0);
    }
    let resolve = || {
        fetcher.permit(url)?;
        let scratch = fetcher.store.scratch()?;
        let git = Git { url, repository: scratch.join("history.git") };
        fetcher.announce(paths::name(super::public_name(url).as_ref()), Phase::Resolving, || {
            resolve(&git, rev)
        })
    };
    Ok(fetcher.lock.commit(&http::redact(written), rev, resolve)?.0)
}

fn resolve(git: &Git<'_>, rev: &str) -> Result<Commit> {
    git.create()?;
    let listed = git.run(&["ls-remote", "--", git.url, rev, &format!("{rev}^{{}}")])?;
    let refs: Vec<(&str, &str)> = listed.lines().filter_map(|line| line.split_once('\t')).collect();
    // In git's own order. An annotated tag's commit is listed with ^{}.
    let names = ["", "refs/tags/", "refs/heads/"]
        .map(|lead| [format!("{lead}{rev}^{{}}"), format!("{lead}{rev}")]);
    let named =
        names.iter().flatten().find_map(|wanted| refs.iter().find(|(_, name)| name == wanted));
    let mut found = named.map(|(hash, _)| hash.to_string());
    if found.is_none() && rev.len() >= 4 && rev.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        // No server expands a short hash, so fetch the commits without their files.
        git.run(&["remote", "add", "--", "origin", git.url])?;
        git.run(&["fetch", "-q", "--tags", "--filter=tree:0", "origin"])?;
        found = git.run(&["rev-parse", "-q", "--verify", &format!("{rev}^{{commit}}")]).ok();
    }
    found.and_then(|hash| hash.try_into().ok()).ok_or_else(|| {
        Error::of(FetchError::Failed {
            name: http::redact(git.url),
            cause: format!("it has no branch, tag or commit `{rev}`"),
        })
    })
}

/// Writes a commit's files into `folder`. A kept shallow repository makes the next fetch small.
pub fn export(fetcher: &Fetcher<'_>, url: &str, commit: &str, folder: &Path) -> Result<()> {
    let name = format!("{}.git", Digest::of(http::redact(url)).short());
    let _lock = fetcher.store.lock(&name, || ())?;
    let git = Git { url, repository: fetcher.store.area(Area::Repositories).join(&name) };
    let attempt = || {
        if git.run(&["cat-file", "-e", &format!("refs/stage/{commit}^{{tree}}")]).is_err() {
            fetcher.permit(url)?;
            git.create()?;
            let wanted = format!("{commit}:refs/stage/{commit}");
            git.run(&[
                "fetch",
                "-q",
                "--depth=1",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                url,
                &wanted,
            ])?;
        }
        files::remove(folder)?;
        files::remove(&git.repository.join("index"))?;
        fs_err::create_dir_all(folder)?;
        git.finish(git.command().arg("--work-tree").arg(folder).args([
            "read-tree",
            "--reset",
            "-u",
            commit,
        ]))
    };
    if fetcher.network == super::Network::Frozen {
        fetcher.permit(url)?;
    }
    let was_there = git.repository.exists();
    fetcher.announce(paths::name(super::public_name(url).as_ref()), Phase::Fetching, || {
        match attempt() {
            // A git that was killed leaves lock files, and a disk may lose objects.
            Err(error)
                if error.find::<FetchError>().is_some()
                    && was_there
                    && fetcher.permit(url).is_ok() =>
            {
                crate::sys::process::check_interrupt()?;
                fetcher.store.discard(&git.repository)?;
                attempt()
            }
            other => other,
        }
    })?;
    store::touch(&git.repository);
    Ok(())
}
