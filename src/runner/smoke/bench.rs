//! What the steps share: the tree, a scratch folder, children to run, and the report so far.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Options, Report, Status, Step};
use crate::format::report::{Finding, Severity, Topic};
use crate::model::environment::variables;
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::rocm::{FACTS, GpuTarget};
use crate::model::tree::{Object, Tree, is_public_folder};
use crate::runner::run::watch::Observed;
use crate::runner::run::{self, Harness};
use crate::sys::process::{self, Ending, Invocation};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, files, paths};

const RESULT_LIMIT: u64 = 64 * files::MEGABYTE;

pub struct Bench<'a> {
    pub host: &'a Host,
    pub options: &'a Options,
    pub tree: Tree,
    pub manifest: Manifest,
    pub harness: Harness<'a>,
    pub observed: Observed,
    pub report: Report,
    probe: PathBuf,
    scratch: Scratch,
}

/// Why a step failed, with the end of what its child printed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    pub output: String,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, output: String::new() }
    }
}

/// The outer error is stage's own; the inner one is the tree's.
pub type Attempt<T> = Result<Result<T, Failure>>;

impl<'a> Bench<'a> {
    pub fn new(prefix: &Path, host: &'a Host, options: &'a Options) -> Result<Self> {
        let settings = run::Options { store: options.store.clone(), ..Default::default() };
        let mut harness = Harness::new(prefix, host, &settings)?;
        // The tree must find its own libraries unaided, and compile rather than remember.
        harness.changes.unset("LD_LIBRARY_PATH");
        harness.changes.unset("LD_PRELOAD");
        harness.changes.set(variables::CACHE_SWITCH, "0");
        let scratch = Scratch::temporary()?;
        harness.changes.set("TMPDIR", scratch.join(""));
        Ok(Self {
            tree: Tree::scan(prefix, host.glibc.arch)?,
            manifest: Manifest::read(prefix)?.unwrap_or_default(),
            probe: harness.home.probe()?,
            observed: Observed::default(),
            report: Report::default(),
            host,
            options,
            harness,
            scratch,
        })
    }

    pub fn targets(&self) -> Vec<GpuTarget> {
        let stated = [&self.options.gpus, &self.manifest.policy.gpu]
            .into_iter()
            .find(|list| !list.is_empty());
        stated.cloned().unwrap_or_else(|| vec![FACTS.smoke.default_gpu.clone()])
    }

    /// The way to a library that programs take: by its SONAME, where the tree has that link.
    pub fn entrance(&self, library: Object<'_>) -> PathBuf {
        let link = paths::parent(library.path).join(library.name().as_path());
        if self.tree.has(&link) { link } else { library.path.into() }
    }

    pub fn library(&self, stem: &str) -> Option<PathBuf> {
        let named = self.tree.libraries().filter(|library| library.name().stem() == stem);
        let best = named.min_by_key(|library| !is_public_folder(paths::parent(library.path)));
        best.map(|library| self.entrance(library))
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs_err::write(self.scratch.join(name), bytes)?)
    }

    /// Reads and removes a child's result, so that no later child is credited with it.
    pub fn take(&self, name: &str) -> Result<Vec<u8>, Failure> {
        let bytes = files::read(&self.scratch.join(name), RESULT_LIMIT);
        _ = files::remove(&self.scratch.join(name));
        bytes.map_err(|_| format!("it reported success and wrote no {name}").into())
    }

    /// Has the probe do one job; returns what that found.
    pub fn probe(&mut self, job: &str, library: &Path, rest: &[&str]) -> Attempt<Vec<String>> {
        let command = Invocation::new(&self.probe).arg(job).arg(self.tree.root.join(library));
        self.run(command.args(rest))
    }

    /// Runs a program in the scratch folder.
    pub fn run(&mut self, command: Invocation) -> Attempt<Vec<String>> {
        let command = command.folder(self.scratch.join(""));
        let (finished, observed) =
            match self.harness.run_observed(&command, None, self.options.limit) {
                Err(error) if command.program() != self.probe && process::interrupt().is_none() => {
                    return Ok(Err(format!("it cannot be started: {error}").into()));
                }
                other => other?,
            };
        let was_watched = observed.first_program.is_some();
        self.observed.all.extend(observed.all);

        let (mut reached, mut found, mut said) = (None, Vec::new(), Vec::new());
        for line in finished.output.lines().filter(|line| !line.is_empty()) {
            match line.split_once(' ') {
                Some(("@at", place)) => reached = Some(place),
                Some(("@found", fact)) => found.push(fact.to_owned()),
                _ => said.push(line),
            }
        }
        let is_probe = command.program() == self.probe;
        if is_probe && !was_watched {
            let cause = format!("the probe {} unwatched: {}", finished.ending, said.join("\n"));
            return Err(Error::new(cause));
        }
        // A library that calls exit(0) must not pass for one that did the job.
        if finished.ending.is_success() && (!is_probe || reached == Some("while exiting")) {
            return Ok(Ok(found));
        }
        let ending = match finished.ending {
            Ending::Exited(1) if is_probe => "failed".into(),
            Ending::TimedOut(_) => format!("hung, and {}", finished.ending),
            other => other.to_string(),
        };
        let cause = reached.map_or(ending.clone(), |place| format!("{ending} {place}"));
        Ok(Err(Failure { cause, output: process::last_lines(&said.join("\n"), 10) }))
    }

    pub fn step(
        &mut self,
        topic: &Topic,
        subject: impl ToString,
        status: Status,
        detail: impl Into<String>,
    ) {
        let (subject, detail) = (subject.to_string(), detail.into());
        self.report.steps.push(Step { name: topic.name, subject, status, detail });
    }

    pub fn skip(&mut self, topic: &Topic, why: impl Into<String>) {
        self.step(topic, "", Status::Skipped, why);
    }

    /// Records a step of `file` that passed with these words, or failed.
    pub fn conclude(
        &mut self,
        topic: &Topic,
        subject: impl ToString,
        file: &Path,
        result: Result<String, Failure>,
    ) {
        let subject = subject.to_string();
        match result {
            Ok(detail) => self.step(topic, subject, Status::Passed, detail),
            Err(Failure { cause, output }) => {
                let file_name = paths::show(file);
                let headline = match subject.is_empty() || subject == file_name {
                    true => format!("{file_name}: {cause}"),
                    false => format!("{file_name}, for {subject}: {cause}"),
                };
                let finding = Finding::new(topic.name, Severity::Error, file, headline);
                let lines = output.lines().map(|line| paths::show(OsStr::new(line)));
                self.report.findings.push(
                    lines.fold(finding, Finding::detail).help(topic.fix.trim_end_matches('.')),
                );
                self.step(topic, subject, Status::Failed, cause);
            }
        }
    }
}
