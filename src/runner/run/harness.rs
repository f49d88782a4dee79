//! Programs run against one tree, and watched as they load.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Pid;

use super::comgr_cache;
use super::home::Home;
use super::leaks;
use super::load_log::{LoadLog, Observed};
use super::watch::Watch;
use crate::model::environment::Layout;
use crate::model::environment::variables::{self, Changes};
use crate::model::host::Host;
use crate::report::Finding;
use crate::report::stacks::ProcessStacks;
use crate::runner::virtual_gpu::{ROOT_VARIABLE, real_gpus};
use crate::sys::bubblewrap::Bubblewrap;
use crate::sys::environment::{self, Variables};
use crate::sys::foreground::{self, NotStarted, Receiver, processes};
use crate::sys::process::{Ending, Finished, Invocation};
use crate::sys::{Error, Result, files, paths};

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
    /// The host's ROCm, with `--isolate`.
    hidden: Option<Vec<PathBuf>>,
}

/// A command that is ready to run, and the log that it will write.
pub struct Watched {
    pub invocation: Invocation,
    pub log: LoadLog,
    wrapper: Option<Bubblewrap>,
}

/// How a command in the foreground went.
pub(super) struct Outcome {
    pub ending: Ending,
    pub findings: Vec<Finding>,
    pub stacks: Vec<ProcessStacks>,
}

/// What sends temporary files to the folder `dump`, if there is one.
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
        let hidden = options.isolate.then(|| foreign(&others.installs, &watch.own));
        let harness = Self { tree, changes, home, watch, before, hidden };
        harness.wrapper(&harness.changes)?;
        Ok(harness)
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

    /// Whether the caller has set `TMPDIR`. It then stays theirs, and nothing is taken
    /// from it: other programs may write there.
    pub fn has_own_temporary(&self) -> bool {
        self.variables().get(std::ffi::OsStr::new("TMPDIR")).is_some_and(|own| !own.is_empty())
    }

    /// Runs a command in this process's place, with the `extra` changes on top of ours.
    pub(super) fn run_in_foreground(
        &self,
        command: &Invocation,
        extra: &Changes,
        limit: Option<Duration>,
    ) -> Result<Outcome> {
        let watched = self.prepare(command, extra)?;
        let mut receiver = Receiver::Child;
        if watched.wrapper.is_some() {
            self.check_startable(command.program())?;
            receiver = Receiver::Grandchild;
        }
        let mut hung = Vec::new();
        let at_limit = |family: &[Pid]| hung = watched.hung(family.into());
        let (ending, survivors) =
            foreground::run_and_list_survivors(&watched.invocation, receiver, limit, at_limit)?;
        let ending = watched.unwrapped(ending);
        let observed = watched.observe(ending, hung)?;
        let mut findings = self.watch.findings(&observed);
        if observed.first_program.is_none() && ending.is_success() {
            let cause = "ld.so does not audit a static, set-user-ID or 32-bit program";
            findings.push(leaks::unwatched(command.program(), cause));
        }
        if !survivors.is_empty() {
            findings.push(leaks::outlived(command.program(), &survivors));
        }
        Ok(Outcome { ending, findings, stacks: observed.stacks })
    }

    /// bubblewrap would exit with 1 for a program that it cannot start, as the program itself might.
    fn check_startable(&self, program: &Path) -> Result<()> {
        let folders = self.variables().remove(std::ffi::OsStr::new("PATH"));
        if folders.is_none() || which::which_in(program, folders, ".").is_ok() {
            return Ok(());
        }
        let is_there = paths::bytes(program).contains(&b'/') && program.exists();
        let cause = if is_there { ErrorKind::PermissionDenied } else { ErrorKind::NotFound };
        Err(files::naming(program)(Error::of(NotStarted(cause.into()))))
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

    /// As [`Self::run`], with all that was seen, and the stacks if the command failed.
    pub fn run_observed(
        &self,
        command: &Invocation,
        extra: &Changes,
        limit: Duration,
    ) -> Result<(Finished, Observed)> {
        let watched = self.prepare(command, extra)?;
        let mut hung = Vec::new();
        let mut finished =
            watched.invocation.run_with(limit, |child| hung = watched.hung_from(child))?;
        finished.ending = watched.unwrapped(finished.ending);
        let observed = watched.observe(finished.ending, hung)?;
        Ok((finished, observed))
    }

    /// For a caller that starts the command itself, and then reads the log.
    pub fn prepare(&self, command: &Invocation, extra: &Changes) -> Result<Watched> {
        let log = self.watch.begin()?;
        let mut changes = self.changes.clone();
        changes.0.extend(extra.0.clone());
        changes.0.extend(log.changes(&self.before).0);
        let wrapper = self.wrapper(&changes)?;
        let invocation = match &wrapper {
            // bubblewrap itself must not load the tree's libraries.
            Some(isolation) => (changes.0.iter())
                .fold(isolation.clone(), |all, (name, value)| {
                    all.with_variable(name, value.as_deref())
                })
                .wrap(command.clone())
                .variables(self.before.clone()),
            None => command.clone().variables(changes.applied_to(self.before.clone())),
        };
        Ok(Watched { invocation, log, wrapper })
    }

    /// Hides the host's ROCm if the user asked for that, and real GPUs from a command on virtual ones.
    fn wrapper(&self, changes: &Changes) -> Result<Option<Bubblewrap>> {
        let is_virtual = changes.0.get(ROOT_VARIABLE).is_some_and(Option::is_some);
        let nodes = if is_virtual { real_gpus::nodes_to_hide() } else { &[] };
        if self.hidden.is_none() && nodes.is_empty() {
            return Ok(None);
        }
        let hidden = [self.hidden.as_deref().unwrap_or_default(), nodes].concat();
        Bubblewrap::new("--die-with-parent", &hidden, &self.watch.own).map(Some)
    }
}

impl Watched {
    /// As [`Self::hung`], for a command that was started as `child`.
    pub fn hung_from(&self, child: Pid) -> Vec<ProcessStacks> {
        // The log's variable also finds orphans.
        let mut roots = self.log.writers();
        roots.retain(|pid| *pid != child);
        roots.insert(0, child);
        self.hung(processes::with_descendants(roots))
    }

    /// The stacks of the command's processes, which the caller is about to end.
    fn hung(&self, mut family: Vec<Pid>) -> Vec<ProcessStacks> {
        family.retain(|pid| self.wrapper.is_none() || processes::name(*pid) != "bwrap");
        self.log.stacks.hung(&family)
    }

    /// bubblewrap reports a signal as a shell does.
    fn unwrapped(&self, ending: Ending) -> Ending {
        match ending {
            // The signals in the gaps end no process.
            Ending::Exited(code @ (129..=144 | 152..=155 | 157..=159))
                if self.wrapper.is_some() =>
            {
                Ending::Signalled(code - 128)
            }
            _ => ending,
        }
    }

    fn observe(&self, ending: Ending, hung: Vec<ProcessStacks>) -> Result<Observed> {
        let mut observed = self.log.read(|_| true)?;
        if ending.is_success() {
            return Ok(observed);
        }
        if let (Some(wrapper), None) = (&self.wrapper, &observed.first_program) {
            wrapper.check()?;
        }
        observed.stacks = [self.log.stacks.crashed(None), hung].concat();
        Ok(observed)
    }
}

/// The user's `own` folders stay in sight, also where they hold an install or lie in one.
fn foreign(installs: &[PathBuf], own: &[PathBuf]) -> Vec<PathBuf> {
    let is_foreign = |root: &&PathBuf| !own.iter().any(|folder| root.starts_with(folder));
    installs.iter().filter(is_foreign).cloned().collect()
}
