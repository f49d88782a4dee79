//! Programs run against one tree, and watched as they load.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::comgr_cache;
use super::home::Home;
use super::isolate::Isolation;
use super::leaks::{self, Judge};
use super::watch::{self, Journal, Observed};
use crate::format::report::Finding;
use crate::model::environment::Layout;
use crate::model::environment::variables::{self, Changes};
use crate::model::host::Host;
use crate::model::rocm::HostRocm;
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
    others: HostRocm<'a>,
    own: Vec<PathBuf>,
    before: Variables,
    isolation: Option<Isolation>,
}

impl<'a> Harness<'a> {
    pub fn new(prefix: &Path, host: &'a Host, options: &Options) -> Result<Self> {
        let tree = Layout::open(prefix)?;
        let mut own = vec![tree.root.clone()];
        for folder in &options.allow {
            own.push(fs_err::canonicalize(folder)?);
        }
        let (home, mut before) = (Home::find(options.store.as_deref())?, environment::all());
        before.extend(options.variables.clone());
        let others = HostRocm::new(host, &before, own.clone());
        let mut changes = variables::hermetic(&tree, &home.listable(&tree.root)?, &others, &before);
        changes.set(variables::CACHE_FOLDER, comgr_cache::folder(&tree, &home)?);
        let isolation =
            options.isolate.then(|| Isolation::new(&others.installs, &own)).transpose()?;
        Ok(Self { tree, changes, home, others, own, before, isolation })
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

    /// Whether a path leads into a ROCm of the host.
    pub fn is_hosts(&self, path: &Path) -> bool {
        self.others.holds(path)
    }

    /// Runs a command in this process's place. `dump` is a folder for comgr's logs and files.
    pub fn run_in_foreground(
        &self,
        command: &Invocation,
        dump: Option<&Path>,
    ) -> Result<(Ending, Vec<Finding>)> {
        let (invocation, journal) = self.prepare(command, dump)?;
        let receiver =
            if self.isolation.is_some() { Receiver::Grandchild } else { Receiver::Child };
        let ending = foreground::run(&invocation, receiver)?;
        let observed = self.observe(&journal, ending)?;
        let mut findings = self.judge().findings(&observed);
        if observed.first_program.is_none() && ending.is_success() {
            findings.push(leaks::unwatched(command.program()));
        }
        Ok((ending, findings))
    }

    /// Runs a command in a process group of its own, with a time limit, and keeps its output.
    pub fn run(
        &self,
        command: &Invocation,
        dump: Option<&Path>,
        limit: Duration,
    ) -> Result<(Finished, Vec<Finding>)> {
        let (finished, observed) = self.run_observed(command, dump, limit)?;
        Ok((finished, self.judge().findings(&observed)))
    }

    pub fn run_observed(
        &self,
        command: &Invocation,
        dump: Option<&Path>,
        limit: Duration,
    ) -> Result<(Finished, Observed)> {
        let (invocation, journal) = self.prepare(command, dump)?;
        let mut finished = invocation.run(limit)?;
        // bubblewrap reports a signal as a shell does.
        if let (Some(_), Ending::Exited(code @ 129..=159)) = (&self.isolation, finished.ending) {
            finished.ending = Ending::Signalled(code - 128);
        }
        let observed = self.observe(&journal, finished.ending)?;
        Ok((finished, observed))
    }

    fn prepare(&self, command: &Invocation, dump: Option<&Path>) -> Result<(Invocation, Journal)> {
        let journal = Journal::new(&self.own, &self.home.join("journals"))?;
        let mut changes = self.changes.clone();
        if let Some(folder) = dump {
            fs_err::create_dir_all(folder)?;
            variables::dump(&mut changes, &fs_err::canonicalize(folder)?);
        }
        let auditor = self.home.auditor()?;
        let theirs = self.before.get(OsStr::new("LD_AUDIT")).into_iter();
        let theirs = theirs.flat_map(|list| crate::model::rocm::entries("LD_AUDIT", list));
        let auditors = theirs.filter(|other| *other != auditor).chain([auditor.as_path()]);
        changes.set("LD_AUDIT", paths::join_list(auditors));
        changes.set(watch::VARIABLE, journal.path());
        let invocation = match &self.isolation {
            Some(isolation) => isolation.wrap(&changes, command).variables(self.before.clone()),
            None => command.clone().variables(changes.applied_to(self.before.clone())),
        };
        Ok((invocation, journal))
    }

    fn observe(&self, journal: &Journal, ending: Ending) -> Result<Observed> {
        let observed = journal.read()?;
        match &self.isolation {
            Some(isolation) if observed.first_program.is_none() && !ending.is_success() => {
                isolation.check().map(|()| observed)
            }
            _ => Ok(observed),
        }
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge { tree: &self.tree, others: &self.others, home: &self.home }
    }
}
