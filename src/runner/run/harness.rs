//! Programs run against one tree, and watched as they load.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::comgr_cache;
use super::home::Home;
use super::leaks;
use super::load_log::{LoadLog, Observed};
use super::watch::Watch;
use crate::model::environment::Layout;
use crate::model::environment::variables::{self, Changes};
use crate::model::host::Host;
use crate::report::Finding;
use crate::sys::bubblewrap::Bubblewrap;
use crate::sys::environment::{self, Variables};
use crate::sys::foreground::{self, Receiver};
use crate::sys::process::{Ending, Finished, Invocation};
use crate::sys::{Result, paths};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub store: Option<PathBuf>,
    /// Folders whose ROCm libraries are the user's own, such as a build folder.
    pub allow: Vec<PathBuf>,
    pub isolate: bool,
    /// Added to the caller's, before the tree is put first.
    pub variables: Variables,
}

pub struct Harness<'a> {
    pub tree: Layout,
    pub changes: Changes,
    pub home: Home,
    pub watch: Watch<'a>,
    before: Variables,
    isolation: Option<Bubblewrap>,
}

/// A command that is ready to run, and the log that it will write.
pub struct Watched {
    pub invocation: Invocation,
    pub log: LoadLog,
}

/// What makes comgr keep its log and files in the folder `dump`, if there is one.
pub fn dump_changes(dump: Option<&Path>) -> Result<Changes> {
    let mut changes = Changes::default();
    if let Some(folder) = dump {
        fs_err::create_dir_all(folder)?;
        variables::dump(&mut changes, &fs_err::canonicalize(folder)?);
    }
    Ok(changes)
}

impl<'a> Harness<'a> {
    pub fn new(prefix: &Path, host: &'a Host, options: &Options) -> Result<Self> {
        let tree = Layout::open(prefix)?;
        let mut own = vec![tree.root.clone()];
        for folder in &options.allow {
            own.push(fs_err::canonicalize(folder)?);
        }
        let mut before = environment::all();
        before.extend(options.variables.clone());
        let watch = Watch::new(tree.clone(), own, host, &before, options.store.as_deref())?;
        let (home, others) = (watch.home.clone(), &watch.others);
        let mut changes = variables::hermetic(&tree, &home.listable(&tree.root)?, others, &before);
        changes.set(variables::CACHE_FOLDER, comgr_cache::folder(&tree, &home)?);
        let isolation = options.isolate.then(|| hide(&others.installs, &watch.own)).transpose()?;
        Ok(Self { tree, changes, home, watch, before, isolation })
    }

    /// A name for a folder that tools which split flags again cannot misread: its own, or a link.
    pub fn plain_name(&self, folder: &Path) -> Result<PathBuf> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_.+@".contains(byte);
        if paths::bytes(folder).iter().all(is_plain) {
            Ok(folder.into())
        } else {
            self.home.link_to(folder)
        }
    }

    /// The whole environment of a command, without the watch's own variables.
    pub fn variables(&self) -> Variables {
        self.changes.applied_to(self.before.clone())
    }

    /// Runs a command in this process's place, with the `extra` changes on top of ours.
    pub(super) fn run_in_foreground(
        &self,
        command: &Invocation,
        extra: &Changes,
    ) -> Result<(Ending, Vec<Finding>)> {
        let watched = self.prepare(command, extra)?;
        let receiver =
            if self.isolation.is_some() { Receiver::Grandchild } else { Receiver::Child };
        let (ending, survivors) =
            foreground::run_and_list_survivors(&watched.invocation, receiver)?;
        let observed = self.observe(&watched, ending)?;
        let mut findings = self.watch.findings(&observed);
        if observed.first_program.is_none() && ending.is_success() {
            let cause = "ld.so does not audit a static, set-user-ID or 32-bit program";
            findings.push(leaks::unwatched(command.program(), cause));
        }
        if !survivors.is_empty() {
            findings.push(leaks::outlived(command.program(), &survivors));
        }
        Ok((ending, findings))
    }

    /// Runs a command in a process group of its own, with a time limit, and keeps its output.
    pub fn run(
        &self,
        command: &Invocation,
        extra: &Changes,
        limit: Duration,
    ) -> Result<(Finished, Vec<Finding>)> {
        let (finished, observed) = self.run_observed(command, extra, limit)?;
        Ok((finished, self.watch.findings(&observed)))
    }

    pub fn run_observed(
        &self,
        command: &Invocation,
        extra: &Changes,
        limit: Duration,
    ) -> Result<(Finished, Observed)> {
        let watched = self.prepare(command, extra)?;
        let mut finished = watched.invocation.run(limit)?;
        // bubblewrap reports a signal as a shell does.
        if let (Some(_), Ending::Exited(code @ 129..=159)) = (&self.isolation, finished.ending) {
            finished.ending = Ending::Signalled(code - 128);
        }
        let observed = self.observe(&watched, finished.ending)?;
        Ok((finished, observed))
    }

    /// For a caller that starts the command itself, and then reads the log.
    pub fn prepare(&self, command: &Invocation, extra: &Changes) -> Result<Watched> {
        let log = self.watch.begin()?;
        let mut changes = self.changes.clone();
        changes.0.extend(extra.0.clone());
        changes.0.extend(log.changes(&self.before).0);
        let invocation = match &self.isolation {
            // bubblewrap itself must not load the tree's libraries.
            Some(isolation) => (changes.0.iter())
                .fold(isolation.clone(), |all, (name, value)| {
                    all.with_variable(name, value.as_deref())
                })
                .wrap(command.clone())
                .variables(self.before.clone()),
            None => command.clone().variables(changes.applied_to(self.before.clone())),
        };
        Ok(Watched { invocation, log })
    }

    fn observe(&self, watched: &Watched, ending: Ending) -> Result<Observed> {
        let observed = watched.log.read(|_| true)?;
        match &self.isolation {
            Some(isolation) if observed.first_program.is_none() && !ending.is_success() => {
                isolation.check().map(|()| observed)
            }
            _ => Ok(observed),
        }
    }
}

/// The user's `own` folders stay in sight, also where they hold an install or lie in one.
fn hide(installs: &[PathBuf], own: &[PathBuf]) -> Result<Bubblewrap> {
    let is_foreign = |root: &&PathBuf| !own.iter().any(|folder| root.starts_with(folder));
    let hidden: Vec<PathBuf> = installs.iter().filter(is_foreign).cloned().collect();
    Bubblewrap::new("--die-with-parent", &hidden, own)
}
