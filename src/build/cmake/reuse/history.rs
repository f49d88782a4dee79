//! What has happened in a build folder, and which of its files a clean build would also make.
//!
//! Nothing here touches the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::job::{Change, Changes, Job, Run, State};
use super::names::{Id, Ids, Names};
use crate::format::digest::Digest;
use crate::format::json::Format;
use crate::format::listing::Content;
use crate::sys::Error;
use crate::sys::order::{self, Order};
use crate::sys::paths::{self, show};

pub const BUILD: &str = "build";
pub const NEEDS: &str = "build/.needs";
const GRAPH: &str = "build.ninja";
const CACHE: &str = "CMakeCache.txt";

/// Why a build folder cannot be used again.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsafe {
    #[error("there is no record of what the last build there read")]
    Unrecorded,
    #[error("the toolchain or the recipe's variables changed")]
    Tools,
    #[error("{0} has to be made again, and more than one step writes it")]
    Shared(String),
    #[error("{0} changed, and Ninja does not run the command that reads it")]
    NotRun(String),
    #[error("it is part of an image layer, and cannot be moved")]
    InImageLayer,
    #[error("the build ran CMake again by itself")]
    Regenerated,
    #[error("its commands keep changing each other's inputs")]
    Unsettled,
}

/// Inode, size and time of writing, and then the time of any change.
pub type Stamp = ((u64, u64, i64), i64);

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    version: Format<1>,
    /// Of what shapes every job and shows in no command.
    pub tools: Option<Digest>,
    /// Of configure's command. `None` until configure has passed.
    pub configuration: Option<Digest>,
    pub names: Names,
    pub configure: Job,
    pub jobs: BTreeMap<Digest, Job>,
    /// Each file, link and folder that the build has made.
    pub made: BTreeMap<Id, (Content, Stamp)>,
    /// The files of sources and needs that the build has changed or removed.
    pub overwritten: BTreeSet<Id>,
    /// What the build read of the host.
    pub host: BTreeMap<Id, Content>,
    /// Those files that belong to a ROCm, with the program that read each.
    pub leaks: BTreeMap<Id, String>,
    /// Files of `made` that a reset has removed. They stay there, to be compared with their successors.
    #[serde(skip)]
    pub removed: HashSet<Id>,
    pub ran_git_describe: bool,
}

impl History {
    pub fn new(tools: Digest) -> Self {
        Self { tools: Some(tools), ..Self::default() }
    }

    /// A path as the user knows it.
    pub fn show(&self, id: Id) -> String {
        let path = self.names.path(id);
        match (path.strip_prefix(NEEDS), path.strip_prefix("source")) {
            (Ok(inner), _) => format!("{} of its needs", show(inner)),
            (_, Ok(inner)) if inner.iter().count() > 1 => {
                show(inner.iter().skip(1).collect::<std::path::PathBuf>())
            }
            _ => show(path),
        }
    }

    pub fn changes(&mut self, changed: &[(Id, Change)]) -> Changes {
        // Configure has run each compiler, and so has read its programs and libraries.
        let is_tool = |id: Id, path: &Path| {
            let is_foreign = path.is_absolute() || path.starts_with(NEEDS);
            let extension = path.extension().unwrap_or_default();
            is_foreign
                && (extension == "bc" || (self.configure.reads.has(id) && extension != "cmake"))
        };
        Changes::new(&mut self.names, changed, is_tool)
    }

    /// Notes changes to sources, needs or the host.
    pub fn inputs_changed(&mut self, changed: &[(Id, Change)]) -> Result<(), Unsafe> {
        let changes = self.changes(changed);
        for (id, _) in changed {
            if self.configure.outputs.has(*id) {
                self.configure.state = State::Stale(*id);
            }
            if self.exists(*id) && self.jobs.values().any(|job| job.outputs.has(*id)) {
                return Err(Unsafe::Shared(self.show(*id)));
            }
        }
        for job in self.jobs.values_mut().chain([&mut self.configure]) {
            mark(job, &changes, &self.names);
        }
        Ok(())
    }

    /// Notes that something other than the build changed these outputs. Returns the files to remove.
    pub fn outputs_changed(&mut self, changed: &[Id]) -> Result<Vec<Id>, Unsafe> {
        let changed: HashSet<Id> = changed.iter().copied().collect();
        let touched = |job: &Job| job.outputs.iter().find(|id| changed.contains(id));
        if let Some(id) = touched(&self.configure) {
            self.configure.state = State::Stale(id);
        }
        let owners = self.jobs.iter().filter_map(|(key, job)| Some((*key, touched(job)?)));
        self.reset(owners.collect())
    }

    fn exists(&self, id: Id) -> bool {
        self.made.contains_key(&id) || self.overwritten.contains(&id)
    }

    fn is_named(&self, id: Id, name: &str) -> bool {
        self.names.path(id).ends_with(name)
    }

    fn is_folder(&self, id: Id) -> bool {
        matches!(self.made.get(&id), Some((Content::Folder, _)))
    }

    /// The paths that have more than one writer.
    fn shared(&self) -> HashSet<Id> {
        let mut seen: HashSet<Id> = self.overwritten.iter().copied().collect();
        let outputs =
            self.jobs.values().chain([&self.configure]).flat_map(|job| job.outputs.iter());
        outputs.filter(|id| !seen.insert(*id)).collect()
    }

    /// Takes in a configure that has passed. `changed` is how the folder differs from the last.
    pub fn configured(&mut self, run: Run, changed: &[(Id, Change)]) {
        let changes = self.changes(changed);
        self.jobs.values_mut().for_each(|job| mark(job, &changes, &self.names));
        self.configure = run.job;
        self.configure.outputs =
            self.configure.outputs.iter().filter(|id| self.exists(*id)).collect();
    }

    /// Takes in one round of Ninja. `made` is up to date, and `changed` is how it differs.
    pub fn absorb(
        &mut self,
        mut runs: Vec<Run>,
        changed: &[(Id, Change)],
        was_there: &HashSet<Id>,
    ) -> Result<(), Unsafe> {
        let is_warm = !self.jobs.is_empty();
        let (changes, shared) = (self.changes(changed), self.shared());
        for run in &mut runs {
            run.job.outputs.retain(|id| self.exists(id));
        }
        self.fold(&mut runs);
        let graph = self.names.find(&Path::new(BUILD).join(GRAPH));
        if is_warm && runs.iter().any(|run| graph.is_some_and(|id| run.job.outputs.has(id))) {
            return Err(Unsafe::Regenerated);
        }
        self.check_order(&mut runs, was_there);

        let mut ran = Vec::new();
        for mut run in runs {
            match self.jobs.remove(&run.key) {
                Some(old) if !matches!(old.state, State::Reset(_)) => {
                    self.check_rerun(&mut run, old, &changes, &shared)?;
                }
                _ => {}
            }
            ran.push((run.key, run.job));
        }
        let mut idle = std::mem::take(&mut self.jobs);
        for job in idle.values_mut() {
            mark(job, &changes, &self.names);
            job.outputs.retain(|id| self.exists(id));
        }
        idle.extend(ran);
        self.jobs = idle;
        Ok(())
    }

    /// A job of a sub-build that leaves nothing, as those of `try_compile` do, is part of its parent.
    fn fold(&self, runs: &mut Vec<Run>) {
        let places: HashMap<Digest, usize> = runs.iter().map(|run| run.key).zip(0..).collect();
        let mut folded = HashSet::default();
        for index in (0..runs.len()).rev() {
            let Run { key, job, .. } = &runs[index];
            let leaves_nothing = job.outputs.is_empty() && !self.jobs.contains_key(key);
            if let Some(parent) =
                job.parent.and_then(|key| places.get(&key)).filter(|_| leaves_nothing)
            {
                folded.insert(*key);
                let job = std::mem::take(&mut runs[index].job);
                let parent = &mut runs[*parent].job;
                parent.reads.add(&job.reads);
                parent.looks.add(&job.looks);
                parent.is_partial |= job.is_partial;
            }
        }
        runs.retain(|run| !folded.contains(&run.key));
    }

    /// A job may open a file that only a later job makes. In a clean build it finds nothing there.
    fn check_order(&self, runs: &mut [Run], was_there: &HashSet<Id>) {
        let mut first_writer: HashMap<Id, usize> = HashMap::default();
        for (index, run) in runs.iter().enumerate().rev() {
            let is_own = |id: &Id| {
                !self.is_folder(*id)
                    && !self.configure.outputs.has(*id)
                    && !self.overwritten.contains(id)
            };
            first_writer.extend(run.job.outputs.iter().filter(is_own).map(|id| (id, index)));
        }
        for index in 0..runs.len() {
            let later = |id: Id| {
                Some((
                    id,
                    *first_writer.get(&id).filter(|at| runs[**at].began > runs[index].ended)?,
                ))
            };
            let early: HashMap<Id, usize> =
                runs[index].job.reads.iter().filter_map(later).collect();
            runs[index].job.reads.retain(|id| !early.contains_key(&id));
            for (id, writer) in
                order::by_key(early).into_iter().filter(|(id, _)| was_there.contains(id))
            {
                spoil(&mut runs[index].job, id);
                spoil(&mut runs[writer].job, id);
            }
        }
    }

    /// A job that runs again finds its earlier outputs, which a clean build would not have.
    fn check_rerun(
        &self,
        run: &mut Run,
        mut old: Job,
        changes: &Changes,
        shared: &HashSet<Id>,
    ) -> Result<(), Unsafe> {
        mark(&mut old, changes, &self.names);
        let has_new_inputs = old.state != State::Current;
        old.outputs.retain(|id| self.exists(id));
        let new = &mut run.job;
        for id in old.outputs.iter() {
            let is_folder = self.is_folder(id);
            if shared.contains(&id) && !is_folder && (has_new_inputs || changes.has(id)) {
                return Err(Unsafe::Shared(self.show(id)));
            }
            // Reading an earlier output is how a generator leaves an equal file alone.
            let (is_read, is_written) = (new.reads.has(id), new.outputs.has(id));
            let is_left_over =
                has_new_inputs && !(is_read || is_written || is_folder && new.looks.has(id));
            let builds_on_it =
                changes.has(id) && (run.updated.has(id) || is_read && !has_new_inputs);
            if is_left_over || builds_on_it || (is_read && self.is_named(id, CACHE)) {
                spoil(new, id);
            }
        }
        new.outputs.add(&old.outputs);
        if !has_new_inputs {
            new.reads.add(&old.reads);
            new.looks.add(&old.looks);
        }
        Ok(())
    }

    /// The jobs that are out of date, each with the reason.
    pub fn stale(&self) -> Vec<(Digest, Id)> {
        let cause = |(key, job): (&Digest, &Job)| match job.state {
            State::Stale(id) => Some((*key, id)),
            _ => None,
        };
        self.jobs.iter().filter_map(cause).collect()
    }

    /// After a round that passed: what is still to be reset.
    pub fn unfinished(&self) -> Result<Vec<(Digest, Id)>, Unsafe> {
        let mut all = self.stale();
        for (key, job) in &self.jobs {
            match job.state {
                State::Reset(id) => return Err(Unsafe::NotRun(self.show(id))),
                // It left a file that Ninja takes for its result.
                State::Failed => all.push((*key, job.outputs.iter().next().unwrap_or(job.folder))),
                _ => {}
            }
        }
        Ok(all)
    }

    /// The stale jobs whose outputs, directly or not, a failed job has read.
    pub fn stale_behind_failure(&self) -> Vec<(Digest, Id)> {
        let outputs =
            self.jobs.iter().flat_map(|(key, job)| job.outputs.iter().map(move |id| (id, key)));
        let writers: HashMap<Id, &Digest> =
            outputs.filter(|(id, _)| !self.is_folder(*id)).collect();
        let mut todo: Vec<&Job> =
            self.jobs.values().filter(|job| job.state == State::Failed).collect();
        let mut behind: HashSet<&Digest> = HashSet::default();
        while let Some(job) = todo.pop() {
            let inputs = job.reads.iter().filter_map(|id| writers.get(&id).copied());
            todo.extend(inputs.filter(|key| behind.insert(key)).map(|key| &self.jobs[key]));
        }
        self.stale().into_iter().filter(|(key, _)| behind.contains(key)).collect()
    }

    /// The stale jobs that configure a sub-build. Running those again would keep its old cache.
    pub fn stale_configures(&self) -> Vec<(Digest, Id)> {
        let configures =
            |key: &Digest| self.jobs[key].outputs.iter().any(|id| self.is_named(id, CACHE));
        self.stale().into_iter().filter(|(key, _)| configures(key)).collect()
    }

    /// The jobs that must go before configure runs again: it starts from fresh sources.
    pub fn writing_outside(&self) -> Result<Vec<(Digest, Id)>, Unsafe> {
        let mut found = Vec::new();
        for (key, job) in &self.jobs {
            for id in job.outputs.iter() {
                if self.configure.outputs.has(id) && !self.is_folder(id) {
                    return Err(Unsafe::Shared(self.show(id)));
                }
                found.extend((!is_in_build(self.names.path(id))).then_some((*key, id)));
            }
        }
        Ok(found)
    }

    /// Makes it as if these jobs had never run. Returns the paths to remove, each before its folder.
    pub fn reset(&mut self, mut todo: Vec<(Digest, Id)>) -> Result<Vec<Id>, Unsafe> {
        if todo.is_empty() {
            return Ok(Vec::new());
        }
        let (shared, mut doomed) = (self.shared(), Vec::new());
        while let Some((key, cause)) = todo.pop() {
            let Some(job) = self.jobs.get(&key).filter(|job| !matches!(job.state, State::Reset(_)))
            else {
                continue;
            };
            let job = Job {
                outputs: job.outputs.clone(),
                folder: job.folder,
                parent: job.parent,
                ..Job::default()
            };
            if let Some(id) =
                job.outputs.iter().find(|id| shared.contains(id) && !self.is_folder(*id))
            {
                return Err(Unsafe::Shared(self.show(id)));
            }
            doomed.extend(job.outputs.iter().filter(|id| !shared.contains(id)));
            // A sub-build's jobs go with the graph that defined them.
            for graph in job.outputs.iter().filter(|id| self.is_named(*id, GRAPH)) {
                let folder = self.names.find(paths::parent(self.names.path(graph)));
                let inner = self.jobs.iter().filter(|(_, job)| Some(job.folder) == folder);
                todo.extend(inner.map(|(key, _)| (*key, cause)));
            }
            match job.parent {
                Some(parent) => {
                    self.jobs.remove(&key);
                    todo.push((parent, cause));
                }
                None => {
                    _ = self.jobs.insert(
                        key,
                        Job { outputs: Ids::default(), state: State::Reset(cause), ..job },
                    )
                }
            }
        }
        doomed.order_by_key(|id| std::cmp::Reverse(self.names.path(*id)));
        Ok(doomed)
    }

    /// Forgets the jobs that are no longer in the graph.
    pub fn keep_only(&mut self, live: &HashSet<Digest>) -> Result<(), Unsafe> {
        fn is_live(jobs: &BTreeMap<Digest, Job>, live: &HashSet<Digest>, key: &Digest) -> bool {
            let line = std::iter::successors(Some(*key), |key| jobs.get(key)?.parent);
            line.take(jobs.len()).last().is_some_and(|top| live.contains(&top))
        }
        let gone = self.jobs.iter().filter(|(key, _)| !is_live(&self.jobs, live, key));
        let gone: Vec<(Digest, Id)> = gone.map(|(key, job)| (*key, job.folder)).collect();
        self.reset(gone.clone())?;
        gone.iter().for_each(|(key, _)| _ = self.jobs.remove(key));
        Ok(())
    }

    /// Each path that configure or a job has read.
    pub fn reads(&self) -> HashSet<Id> {
        self.jobs.values().chain([&self.configure]).flat_map(|job| job.reads.iter()).collect()
    }

    /// The files of a host's ROCm that went into outputs that stand, each with its reader.
    pub fn standing_leaks(&self) -> impl Iterator<Item = (Id, String)> {
        self.leaks.iter().filter_map(|(id, program)| {
            let mut jobs = self.jobs.values().filter(|job| !matches!(job.state, State::Stale(_)));
            let job = jobs.find(|job| job.reads.has(*id))?;
            let is_result = |id: &Id| {
                !self.is_folder(*id)
                    && self.names.path(*id).extension().is_none_or(|end| end != "d")
            };
            let output =
                job.outputs.iter().find(is_result).map(|id| format!(" for {}", self.show(id)));
            Some((*id, program.clone() + &output.unwrap_or_default()))
        })
    }

    pub fn leak_error(&self, leaks: impl Iterator<Item = (Id, String)>) -> Option<Error> {
        const SHOWN: usize = 5;
        let lines: BTreeSet<String> =
            leaks.map(|(id, reader)| format!("\n{}, read by {reader}", self.show(id))).collect();
        let more = (lines.len() > SHOWN).then(|| format!("\nand {} more", lines.len() - SHOWN));
        let lines: String = lines.into_iter().take(SHOWN).chain(more).collect();
        (!lines.is_empty()).then(|| {
            Error::fault(format!("it read the host's ROCm{lines}"))
                .help("add the component that has it to `needs`, and point the project there; @NEEDS@ is their prefix")
        })
    }
}

pub fn is_in_build(path: &Path) -> bool {
    path.starts_with(BUILD) && !path.starts_with(NEEDS)
}

fn spoil(job: &mut Job, cause: Id) {
    if job.state == State::Current {
        job.state = State::Stale(cause);
    }
}

fn mark(job: &mut Job, changes: &Changes, names: &Names) {
    if let Some(cause) = changes.reaching(job, names) {
        spoil(job, cause);
    }
}
