//! A component's folder on disk, kept in step with its history.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashSet;

use super::aside;
use super::history::{self, BUILD, History, Unsafe};
use super::job::{self, Change, Run, State};
use super::mirror::{self, Mirror};
use super::names::Id;
use super::resolve::{Leak, Resolver};
use super::survey::{self, Moment};
use super::trace::Trace;
use crate::build::cmake::commands::Commands;
use crate::build::store::{Provenance, host_files};
use crate::format::digest::Digest;
use crate::format::json;
use crate::format::listing::{Content, Entry};
use crate::format::report::some_of;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::order::{self, Order};
use crate::sys::process::Invocation;
use crate::sys::store::Store;
use crate::sys::{Error, Result, files, paths};

/// What Ninja remembers of the jobs in a folder.
const NINJA_LOGS: [&str; 2] = [".ninja_log", ".ninja_deps"];

pub struct Setup<'a> {
    pub commands: &'a Commands,
    pub store: &'a Store,
    pub search_path: &'a SearchPath,
    /// The folders of the host that `--isolate` hides.
    pub hidden: &'a [PathBuf],
    /// The needs, and then each source.
    pub mirrors: Vec<Mirror<'a>>,
    pub tools: Digest,
    pub configuration: Digest,
}

/// What the processes of a step did, by real path.
pub struct Observed {
    runs: Vec<Run>,
    leaks: Vec<Leak>,
    started: SystemTime,
}

pub struct Folder<'a> {
    setup: Setup<'a>,
    root: &'a Path,
    history: History,
    /// No job had run here before this build's own.
    is_clean: bool,
    /// Why the history cannot be complete.
    gap: Option<String>,
    is_watched: bool,
    read_by_install: Vec<Id>,
}

impl<'a> Folder<'a> {
    /// The history leaves the disk until [`Self::save`], so a build that is killed leaves none.
    pub fn open(setup: Setup<'a>, gap: Option<String>) -> Result<Self> {
        let workspace = &setup.commands.workspace;
        let (record, is_watched) = (workspace.state("history"), gap.is_none());
        let history = json::load_record(&record).ok().filter(|_| is_watched).unwrap_or_default();
        files::remove(&record)?;
        let root = &workspace.root;
        Ok(Self {
            setup,
            root,
            history,
            is_clean: false,
            gap,
            is_watched,
            read_by_install: Vec::new(),
        })
    }

    pub fn save(&self) -> Result<()> {
        match self.gap {
            Some(_) => Ok(()),
            None => json::save(&self.setup.commands.workspace.state("history"), &self.history),
        }
    }

    pub fn is_watched(&self) -> bool {
        self.is_watched
    }

    pub fn gap(&self) -> Option<&str> {
        self.gap.as_deref()
    }

    pub fn ran_git_describe(&self) -> bool {
        self.history.ran_git_describe
    }

    /// The last build folder, while configure has not passed in the new one.
    fn previous(&self) -> PathBuf {
        self.root.join("previous")
    }

    fn disk(&self, id: Id) -> PathBuf {
        self.root.join(self.history.names.path(id))
    }

    /// Forgets all earlier builds. The next configure then clears the folder.
    pub fn empty(&mut self) -> Result<()> {
        self.history = History::default();
        let is_unused =
            |source: &PathBuf| self.setup.mirrors.iter().all(|mirror| mirror.folder != *source);
        let unused = files::list(&self.root.join("source")).into_iter().filter(is_unused);
        for folder in unused.chain([self.previous(), aside::folder(&self.setup.commands.workspace)])
        {
            self.setup.store.discard(&folder)?;
        }
        self.history = History::new(self.setup.tools);
        Ok(())
    }

    /// Finds what has changed since the last build: in the folder, its inputs and the host.
    pub fn find_changes(&mut self) -> Result<()> {
        let is_used = self.root.join(BUILD).exists();
        match self.history.tools {
            Some(tools) if tools == self.setup.tools && is_used => {}
            Some(tools) if tools != self.setup.tools && is_used => {
                return Err(Error::of(Unsafe::Tools));
            }
            None if is_used && self.is_watched => return Err(Error::of(Unsafe::Unrecorded)),
            _ => self.empty()?,
        }
        self.is_clean = self.history.jobs.is_empty();
        if self.is_clean {
            self.history = History::new(self.setup.tools);
            return Ok(());
        }
        let mut changed = Vec::new();
        for mirror in &self.setup.mirrors {
            for (disk, change) in mirror.changes().ok_or_else(|| Error::of(Unsafe::Unrecorded))? {
                changed.push((
                    self.history.names.id(disk.strip_prefix(self.root).unwrap_or(&disk)),
                    change,
                ));
            }
        }
        let known: Vec<Id> = self.history.host.keys().copied().collect();
        for (id, now) in known.iter().zip(self.read_host(&known, None)) {
            if mirror::compare(self.history.host.get(id), now.as_ref()).is_some() {
                self.history.host.remove(id);
                changed.push((*id, Change::Bytes));
            }
        }
        self.history.inputs_changed(&changed).map_err(Error::of)?;
        if self.history.configuration.is_some() {
            self.undo_foreign_changes()?;
        }
        Ok(())
    }

    /// Tests, `repro.sh`, a shell and the install step all run here without being part of the build.
    fn undo_foreign_changes(&mut self) -> Result<()> {
        let history = &self.history;
        let is_made =
            |path: &Path| history.names.find(path).is_some_and(|id| history.made.contains_key(&id));
        for path in survey::list(self.root)? {
            let folder = paths::parent(&path);
            if !is_made(&path) && (folder == Path::new(BUILD) || is_made(folder)) {
                aside::put(&self.setup.commands.workspace, &path)?;
            }
        }
        let known = history.made.keys().chain(&history.overwritten).copied().collect();
        let changed = survey::update(&mut self.history, self.root, known, Moment::Usual);
        let doomed =
            self.history.outputs_changed(&changed.iter().map(|(id, _)| *id).collect::<Vec<_>>());
        self.remove(doomed)
    }

    pub fn is_configured(&self) -> bool {
        self.history.configuration == Some(self.setup.configuration)
            && self.history.configure.state == State::Current
    }

    /// `None` for a first configure.
    pub fn why_configure(&self) -> Option<String> {
        self.history.configuration.map(|_| match self.history.configure.state {
            State::Stale(id) => format!("{} changed", self.history.show(id)),
            _ => "its defines, targets or PATH changed".into(),
        })
    }

    /// Brings the copies of sources and needs up to date, around what the build has made in them.
    pub fn update(&mut self) -> Result<()> {
        let (history, root) = (&self.history, self.root);
        let is_made = |disk: &Path| {
            let id = disk.strip_prefix(root).ok().and_then(|path| history.names.find(path));
            id.is_some_and(|id| history.made.contains_key(&id) || history.overwritten.contains(&id))
        };
        self.setup.mirrors.iter_mut().try_for_each(|mirror| mirror.update(false, &is_made))?;
        let doomed = self.history.reset(self.history.stale_configures());
        self.remove(doomed)
    }

    /// Leaves a build folder that holds only the needs, and sources as they are in the checkout.
    pub fn begin_configure(&mut self) -> Result<()> {
        let mut going = self.history.writing_outside().map_err(Error::of)?;
        going.extend(self.history.stale_configures());
        self.history.reset(going).map_err(Error::of)?;
        let (workspace, scratch) = (&self.setup.commands.workspace, self.setup.store.scratch()?);
        let is_whole = self.history.configuration.take().is_some();
        let old = if is_whole { self.previous() } else { scratch.join("build") };
        match fs_err::rename(workspace.build(), &old) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => match is_whole {
                true => return Err(Error::of(Unsafe::InImageLayer)),
                false => files::remove(&workspace.build())?,
            },
            moved => _ = files::optional(moved)?,
        }
        fs_err::create_dir_all(workspace.build())?;
        files::optional(fs_err::rename(
            old.join(paths::name(&workspace.needs())),
            workspace.needs(),
        ))?;
        for (index, mirror) in self.setup.mirrors.iter_mut().enumerate() {
            mirror.update(index == 0 && self.is_clean, &|_| false)?;
        }
        Ok(())
    }

    /// `list_jobs` prints the commands of the new graph.
    pub fn end_configure(&mut self, mut observed: Observed, list_jobs: Invocation) -> Result<()> {
        if !self.is_watched {
            return Ok(());
        }
        self.check_gap()?;
        if !self.is_clean {
            // A failure here leaves the outputs in two folders.
            let history = std::mem::take(&mut self.history);
            self.history = self.carry_over(history, &list_jobs)?;
        }
        let was_overwritten = std::mem::take(&mut self.history.overwritten);
        // Those that this configure left alone are plain copies again.
        self.history
            .made
            .retain(|id, _| !was_overwritten.contains(id) || observed.runs[0].job.outputs.has(*id));
        let changed = self.survey(&observed, &was_overwritten, Moment::Reconfigured)?;
        self.history.configured(observed.runs.remove(0), &changed);
        self.history.configuration = Some(self.setup.configuration);
        self.is_clean = self.history.jobs.is_empty();
        self.setup.store.discard(&self.previous())?;
        self.note_host(observed.started);
        Ok(())
    }

    /// Moves the outputs of the jobs that are still in the graph from the previous folder to the new.
    fn carry_over(&self, mut history: History, list_jobs: &Invocation) -> Result<History> {
        let (build, listed) = (self.root.join(BUILD), list_jobs.command().output()?.stdout);
        let live = listed.split(|byte| *byte == b'\n').map(|line| job::key(&build, line)).collect();
        history.keep_only(&live).map_err(Error::of)?;
        let outputs = history.jobs.values().flat_map(|job| job.outputs.iter());
        let mut kept: BTreeSet<PathBuf> = outputs.map(|id| history.names.path(id).into()).collect();
        let logs = history
            .jobs
            .values()
            .flat_map(|job| NINJA_LOGS.map(|log| history.names.path(job.folder).join(log)));
        kept.extend(logs.filter(|log| history::is_in_build(log)));
        for path in kept {
            let (from, to) = (
                self.previous().join(path.strip_prefix(BUILD).unwrap_or(&path)),
                self.root.join(&path),
            );
            let is_log = NINJA_LOGS.iter().any(|log| path.ends_with(log));
            let is_moved = match from.symlink_metadata() {
                Err(_) => is_log,
                Ok(found) if found.is_dir() => std::fs::create_dir_all(to).is_ok(),
                Ok(_) if to.symlink_metadata().is_ok() && !is_log => false,
                Ok(_) => std::fs::create_dir_all(paths::parent(&to))
                    .and_then(|()| std::fs::rename(from, to))
                    .is_ok(),
            };
            if !is_moved {
                return Err(Error::of(Unsafe::Shared(paths::show(path))));
            }
        }
        Ok(history)
    }

    pub fn resolve(&mut self, trace: &Trace) -> Observed {
        let Setup { search_path, hidden, .. } = self.setup;
        let (runs, leaks) =
            Resolver::new(self.root, search_path, hidden, &mut self.history.names).resolve(trace);
        self.gap = self.gap.take().or(trace.gap.clone());
        self.history.ran_git_describe |= trace.ran_git_describe;
        Observed { runs, leaks, started: trace.started }
    }

    fn check_gap(&self) -> Result<()> {
        if self.gap.is_some() && !self.is_clean {
            Err(Error::of(Unsafe::Unrecorded))
        } else {
            Ok(())
        }
    }

    /// Looks at the build folder, and at what has been written among the sources and needs.
    fn survey(
        &mut self,
        observed: &Observed,
        was_overwritten: &BTreeSet<Id>,
        moment: Moment,
    ) -> Result<Vec<(Id, Change)>> {
        let history = &mut self.history;
        let mut all: Vec<Id> =
            survey::list(self.root)?.iter().map(|path| history.names.id(path)).collect();
        let written = observed.runs.iter().flat_map(|run| run.job.outputs.iter());
        let mut outside: BTreeSet<Id> =
            order::inserted(written.chain(history.made.keys().copied()));
        outside.retain(|id| !history::is_in_build(history.names.path(*id)));
        for id in outside {
            let disk = self.root.join(history.names.path(id));
            match self.setup.mirrors.iter().find_map(|mirror| mirror.content(&disk)) {
                Some(Content::Folder) => continue,
                Some(_) => _ = history.overwritten.insert(id),
                None if self
                    .setup
                    .mirrors
                    .iter()
                    .any(|mirror| mirror.folder.starts_with(&disk)) =>
                {
                    continue;
                }
                None => {}
            }
            all.push(id);
        }
        let mut changed = survey::update(history, self.root, all, moment);
        changed.extend(
            history
                .overwritten
                .symmetric_difference(was_overwritten)
                .map(|id| (*id, Change::Presence)),
        );
        Ok(changed)
    }

    /// Takes in what Ninja ran, whether it passed, failed or was stopped.
    pub fn end_round(&mut self, trace: &Trace) -> Result<()> {
        if !self.is_watched {
            return Ok(());
        }
        let mut observed = self.resolve(trace);
        let removed = std::mem::take(&mut self.history.removed);
        let was_there: HashSet<Id> =
            self.history.made.keys().copied().filter(|id| !removed.contains(id)).collect();
        let absorbed = self.check_gap().and_then(|()| {
            let changed =
                self.survey(&observed, &self.history.overwritten.clone(), Moment::Usual)?;
            self.history
                .absorb(std::mem::take(&mut observed.runs), &changed, &was_there)
                .map_err(Error::of)
        });
        // A history that has missed a round must not be saved.
        absorbed.inspect_err(|_| self.history = History::default())?;
        self.history.leaks.extend(observed.leaks);
        self.note_host(observed.started);
        Ok(())
    }

    /// Removes the outputs of the jobs that should have run and did not. Returns why, if any.
    pub fn reset_stale(&mut self, has_passed: bool) -> Result<Option<String>> {
        let stale = match has_passed {
            _ if self.is_clean => return Ok(None),
            true => self.history.unfinished().map_err(Error::of)?,
            false => self.history.stale_behind_failure(),
        };
        let causes: BTreeSet<String> =
            stale.iter().map(|(_, cause)| self.history.show(*cause)).collect();
        let doomed = self.history.reset(stale);
        self.remove(doomed)?;
        Ok((!causes.is_empty()).then(|| some_of(causes, 3)))
    }

    fn remove(&mut self, doomed: Result<Vec<Id>, Unsafe>) -> Result<()> {
        for id in doomed.map_err(Error::of)? {
            let disk = self.disk(id);
            tracing::debug!("removing {}", paths::show(&disk));
            match self.history.made.get(&id) {
                // It stays if other jobs have files in it.
                Some((Content::Folder, _)) => _ = std::fs::remove_dir(disk),
                _ => {
                    files::remove(&disk)?;
                    self.history.removed.insert(id);
                }
            }
        }
        Ok(())
    }

    pub fn end_install(&mut self, observed: Observed) -> Result<()> {
        self.check_gap()?;
        self.read_by_install = observed.runs[0].job.reads.iter().collect();
        self.note_host(observed.started);
        Ok(())
    }

    fn read_host(&self, ids: &[Id], unless_after: Option<SystemTime>) -> Vec<Option<Content>> {
        let paths: Vec<&Path> = ids.iter().map(|id| self.history.names.path(*id)).collect();
        host_files::read(self.setup.store, &paths, unless_after)
    }

    fn host_reads(&self) -> BTreeSet<Id> {
        let all = self.history.reads().into_iter().chain(self.read_by_install.iter().copied());
        order::inserted(all.filter(|id| self.history.names.path(*id).is_absolute()))
    }

    /// Hashes the files of the host that the step has read for the first time.
    fn note_host(&mut self, started: SystemTime) {
        let read = self.host_reads();
        self.history.host.retain(|id, _| read.contains(id));
        let new: Vec<Id> =
            read.into_iter().filter(|id| !self.history.host.contains_key(id)).collect();
        let contents = self.read_host(&new, Some(started));
        self.history
            .host
            .extend(new.into_iter().zip(contents).filter_map(|(id, content)| Some((id, content?))));
    }

    /// The error, if a step of one job read a file of the host's ROCm.
    pub fn host_rocm_in(&self, observed: &Observed) -> Option<Error> {
        self.history.leak_error(observed.leaks.iter().map(|(id, program)| (*id, program.clone())))
    }

    /// The error, if a job whose outputs stand did so, in this build or an earlier one.
    pub fn host_rocm(&self) -> Option<Error> {
        self.history.leak_error(self.history.standing_leaks())
    }

    pub fn provenance(&self) -> Provenance {
        let entry = |(id, content): (&Id, &Content)| Entry {
            path: self.history.names.path(*id).into(),
            component: String::new(),
            content: content.clone(),
        };
        let mut host: Vec<Entry> = self.history.host.iter().map(entry).collect();
        host.order_by(|a, b| a.path.cmp(&b.path));
        Provenance {
            host,
            is_private: !self.is_clean || self.gap.is_some(),
            ..Provenance::default()
        }
    }
}
