//! One repository: resolving a revision, and writing out a commit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command;
use super::folder;
use crate::fetch::error::{FetchError, failed};
use crate::fetch::fetcher::{Fetcher, Network};
use crate::fetch::location::is_local;
use crate::fetch::lock::Commit;
use crate::fetch::tool;
use crate::format::digest::Digest;
use crate::store::{self, Area};
use crate::sys::http::address::without_credentials;
use crate::sys::process::{self, Invocation};
use crate::sys::progress::Phase;
use crate::sys::{Error, Result, files, paths};

const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);
/// A checkout must have the same bytes whatever the user's settings, and a stall must end.
const SETTINGS: [&str; 10] = [
    "core.autocrlf=false",
    "core.eol=lf",
    "core.symlinks=true",
    "core.attributesFile=/dev/null",
    "filter.lfs.process=",
    "filter.lfs.smudge=",
    "filter.lfs.required=false",
    "gc.auto=0",
    "http.lowSpeedLimit=100",
    "http.lowSpeedTime=300",
];

struct Git<'a> {
    url: &'a str,
    repository: PathBuf,
}

/// An address as a manifest may have it.
pub fn public_name(url: &str) -> String {
    if is_local(url) { paths::name(url.as_ref()).into() } else { without_credentials(url) }
}

impl<'a> Git<'a> {
    /// The store's shallow copy, which makes the next fetch small.
    fn kept(fetcher: &Fetcher<'_>, url: &'a str) -> Self {
        let name = format!("{}.git", Digest::of(without_credentials(url)).short());
        Self { url, repository: fetcher.store.area(Area::Repositories).join(name) }
    }

    fn command(&self) -> Invocation {
        let mut command = command::git().args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
            .variables
            .get_or_insert_default()
            .insert("GIT_DIR".into(), self.repository.clone().into());
        command
    }

    fn finish(&self, command: Invocation) -> Result<String> {
        tool::stdout_of(&command, TIME_LIMIT)
            .map_err(|error| failed(&without_credentials(self.url), error))
    }

    fn run(&self, words: &[&str]) -> Result<String> {
        self.finish(self.command().args(words))
    }

    /// A repository must use the hash function of its remote, which any of its hashes shows.
    fn create(&self, hash: &str) -> Result<()> {
        fs_err::create_dir_all(&self.repository)?;
        let format = (hash.len() == 64).then_some("--object-format=sha256");
        let init = self.command().args(["init", "-q", "--bare", "--template="]);
        self.finish(init.args(format)).map(drop)
    }

    /// Fetches every branch and tag, and `more`, without their files.
    fn fetch_history(&self, hash: &str, more: &[&str]) -> Result<()> {
        self.create(hash)?;
        // The address may hold a secret, so it is not written into the repository.
        let origin = format!("remote.origin.url={}", self.url);
        let fetch = [
            "-c",
            &origin,
            "fetch",
            "-q",
            "--tags",
            "--force",
            "--prune",
            "--prune-tags",
            "--filter=tree:0",
            "origin",
        ];
        self.run(&[&fetch, &["refs/heads/*:refs/heads/*"][..], more].concat()).map(drop)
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
        fetcher.announce(paths::name(public_name(url).as_ref()), Phase::Resolving, || {
            resolve(&git, rev)
        })
    };
    Ok(fetcher.lock.commit(&without_credentials(written), rev, resolve)?.0)
}

fn resolve(git: &Git<'_>, written: &str) -> Result<Commit> {
    // As in `main~1` or `v2^`.
    let (rev, steps_back) = written.split_at(written.find(['~', '^']).unwrap_or(written.len()));
    let listed = git.run(&["ls-remote", "--", git.url, "HEAD", rev, &format!("{rev}^{{}}")])?;
    let refs: Vec<(&str, &str)> = listed.lines().filter_map(|line| line.split_once('\t')).collect();
    // In git's own order. An annotated tag's commit is listed with ^{}.
    let names = ["", "refs/", "refs/tags/", "refs/heads/"]
        .map(|lead| [format!("{lead}{rev}^{{}}"), format!("{lead}{rev}")]);
    let named =
        names.iter().flatten().find_map(|wanted| refs.iter().find(|(_, name)| name == wanted));
    let mut found = named.map(|(hash, _)| hash.to_string());
    let is_hash =
        found.is_none() && rev.len() >= 4 && rev.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash || (found.is_some() && !steps_back.is_empty()) {
        // No server expands a short hash or walks back from a commit.
        git.fetch_history(refs.first().map_or("", |(hash, _)| hash), found.as_deref().as_slice())?;
        let wanted = format!("{}{steps_back}^{{commit}}", found.as_deref().unwrap_or(rev));
        found = git.run(&["rev-parse", "-q", "--verify", &wanted]).ok();
    }
    found.and_then(|hash| hash.try_into().ok()).ok_or_else(|| {
        let cause = Error::new(format!("it has no branch, tag or commit `{written}`"));
        failed(&without_credentials(git.url), cause)
    })
}

/// What `git describe` prints in a clone of `commit`. `None` if it fails there.
///
/// The tags are those of the time when `rev` first meant that commit, unless `renew_tags`.
pub fn describe(
    fetcher: &Fetcher<'_>,
    url: &str,
    [rev, commit]: [&str; 2],
    words: &[String],
    renew_tags: bool,
) -> Result<Option<String>> {
    let git =
        Git { url, repository: Git::kept(fetcher, url).repository.with_extension("history.git") };
    let _lock = fetcher.store.lock(paths::name(&git.repository), || ())?;
    let own = format!("refs/stage/{commit}-{}", Digest::of(rev).short());
    if (renew_tags && fetcher.permit(url).is_ok())
        || git.run(&["show-ref", "--verify", &own]).is_err()
    {
        let fetch = || {
            fetcher.permit(url)?;
            let fetched = git.fetch_history(commit, &[&format!("{commit}:{own}")]);
            // A git that was killed leaves lock files.
            fetched.inspect_err(|_| _ = fetcher.store.discard(&git.repository))
        };
        fetch().map_err(|error| error.context("`git describe` needs the source's history"))?;
    }
    store::touch(&git.repository);
    git.run(&["update-ref", "--no-deref", "HEAD", commit])?;
    Ok(git.run(&folder::without_dirty(words).0).ok())
}

/// Makes `repository` a bare one with the history of `commits`, and none of their files.
pub(super) fn copy_history(url: &str, repository: &Path, commits: &[&str]) -> Result<()> {
    Git { url, repository: repository.into() }.fetch_history(commits[0], commits)
}

/// The commit of the submodule at `path`, in a commit that has been exported.
pub fn gitlink(
    fetcher: &Fetcher<'_>,
    url: &str,
    commit: &str,
    path: &Path,
) -> Result<Option<String>> {
    let git = Git::kept(fetcher, url);
    let list = git.command().args(["--literal-pathspecs", "ls-tree", "--full-tree", commit, "--"]);
    let entry = git.finish(list.arg(path))?;
    let hash = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split('\t').next());
    Ok(hash.map(Into::into))
}

/// Writes a commit's files into `folder`.
pub fn export(fetcher: &Fetcher<'_>, url: &str, commit: &str, folder: &Path) -> Result<()> {
    let git = Git::kept(fetcher, url);
    let _lock = fetcher.store.lock(paths::name(&git.repository), || ())?;
    let attempt = || {
        if git.run(&["cat-file", "-e", &format!("refs/stage/{commit}^{{tree}}")]).is_err() {
            fetcher.permit(url)?;
            git.create(commit)?;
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
    if fetcher.network == Network::Frozen {
        fetcher.permit(url)?;
    }
    let was_there = git.repository.exists();
    fetcher.announce(paths::name(public_name(url).as_ref()), Phase::Fetching, || {
        match attempt() {
            // A git that was killed leaves lock files, and a disk may lose objects.
            Err(error)
                if matches!(error.find(), Some(FetchError::Failed { .. }))
                    && was_there
                    && fetcher.permit(url).is_ok() =>
            {
                process::check_interrupt()?;
                fetcher.store.discard(&git.repository)?;
                attempt()
            }
            other => other,
        }
    })?;
    store::touch(&git.repository);
    Ok(())
}
