//! What the steps share: the tree, a scratch folder, children to run, and the report so far.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::options::Options;
use super::report::{Report, Status, Step};
use crate::model::environment::variables::{self, Changes};
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::rocm::{GpuTarget, selection};
use crate::model::tree::Tree;
use crate::report::{Finding, Severity, Topic};
use crate::runner::probe::{self, Failure};
use crate::runner::run::load_log::Observed;
use crate::runner::run::{self, Harness};
use crate::runner::virtual_gpu::{Answer, Driver, Hip};
use crate::sys::process::{self, Finished, Invocation};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, environment, files, paths};

const RESULT_LIMIT: u64 = 64 * files::MEGABYTE;

pub struct Context<'a> {
    pub host: &'a Host,
    pub options: &'a Options,
    pub tree: Tree,
    pub manifest: Manifest,
    pub harness: Harness<'a>,
    /// What the tree's own libraries and programs loaded.
    pub observed: Observed,
    /// What its compilers loaded and started. They may use the host's linker and its libraries.
    pub observed_in_builds: Observed,
    /// The code object that hiprtc made for each target.
    pub compiled: BTreeMap<GpuTarget, Vec<u8>>,
    /// The targets for which the `compile` or `spirv` step failed.
    pub uncompiled: Vec<GpuTarget>,
    pub virtual_gpus: Option<VirtualGpus<'a>>,
    pub report: Report,
    pub scratch: Scratch,
    probe: PathBuf,
}

/// The virtual GPUs, once HIP has been asked about them.
#[derive(Clone)]
pub struct VirtualGpus<'a> {
    pub driver: &'a Driver,
    /// The tree's HIP runtime.
    pub hip: PathBuf,
    /// Those that it finds, by its names for them.
    pub devices: Vec<GpuTarget>,
}

/// The outer error is stage's own; the inner one is the tree's.
pub type StepResult<T> = Result<Result<T, Failure>>;

impl<'a> Context<'a> {
    pub fn new(prefix: &Path, host: &'a Host, options: &'a Options) -> Result<Self> {
        let settings = run::Options { store: options.store.clone(), ..Default::default() };
        let mut harness = Harness::new(prefix, host, &settings)?;
        // The tree must find its own libraries unaided, and compile with comgr's cache off.
        harness.changes.unset("LD_LIBRARY_PATH");
        harness.changes.unset("LD_PRELOAD");
        harness.changes.set(variables::CACHE_SWITCH, "0");
        if !options.virtual_gpus.is_empty() {
            // They choose among this machine's real GPUs.
            let names = environment::all().into_keys().filter(|name| selection::is_selecting(name));
            names.for_each(|name| harness.changes.unset(&name.to_string_lossy()));
        }
        let scratch = Scratch::temporary()?;
        harness.changes.set("TMPDIR", scratch.join(""));
        Ok(Self {
            tree: Tree::scan(prefix, host.glibc.arch)?,
            manifest: Manifest::read(prefix)?.unwrap_or_default(),
            probe: harness.home.probe()?,
            observed: Observed::default(),
            observed_in_builds: Observed::default(),
            compiled: BTreeMap::new(),
            uncompiled: Vec::new(),
            virtual_gpus: None,
            report: Report::default(),
            host,
            options,
            harness,
            scratch,
        })
    }

    pub fn targets(&self) -> Vec<GpuTarget> {
        self.first_stated(|_| true)
    }

    /// Those that SPIR-V can be compiled for.
    pub fn real_targets(&self) -> Vec<GpuTarget> {
        self.first_stated(|target| !target.is_spirv())
    }

    fn first_stated(&self, counts: impl Fn(&GpuTarget) -> bool) -> Vec<GpuTarget> {
        // Not a virtual GPU that the runtime does not know: that has been reported.
        let found = self.virtual_gpus.iter().flat_map(|gpus| &gpus.devices);
        let asked = self.options.virtual_gpus.iter().map(|gpu| gpu.target().clone());
        let mut on_virtual: Vec<GpuTarget> = asked
            .filter(|target| found.clone().any(|device| device.processor() == target.processor()))
            .collect();
        on_virtual.sort();
        on_virtual.dedup();
        [&self.options.gpus, &on_virtual, &self.manifest.policy.gpu]
            .into_iter()
            .map(|list| list.iter().filter(|target| counts(target)).cloned().collect::<Vec<_>>())
            .find(|list| !list.is_empty())
            .unwrap_or_else(|| vec![GpuTarget::fallback()])
    }

    /// The path by which programs load the library with this name before `.so`.
    pub fn library(&self, stem: &str) -> Option<PathBuf> {
        self.tree.library(stem).map(|library| self.tree.by_soname(library))
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs_err::write(self.scratch.join(name), bytes)?)
    }

    /// Reads and removes a child's result, so that it cannot pass for a later child's.
    pub fn take(&self, name: &str) -> Result<Vec<u8>, Failure> {
        let bytes = files::read(&self.scratch.join(name), RESULT_LIMIT);
        _ = files::remove(&self.scratch.join(name));
        bytes.map_err(|_| Failure::new(format!("it reported success and wrote no {name}")))
    }

    /// The tree's HIP on the virtual GPUs, for questions that need no watch.
    pub fn hip(&self, driver: &'a Driver, library: &Path) -> Hip<'a> {
        let library = self.tree.root.join(library);
        Hip { driver, library, variables: self.harness.variables(), limit: self.options.limit }
    }

    /// The answer, or else a step that says why there is none.
    pub fn accept<T>(&mut self, topic: &Topic, hip: &Path, answer: Answer<T>) -> Option<T> {
        match answer {
            Answer::Given(value) => return Some(value),
            Answer::Failed(failure) => self.conclude(topic, "", hip, Err(failure)),
            Answer::Unknown(request) => self.skip(topic, request.to_string()),
        }
        None
    }

    /// Has the probe do one job, and returns the facts that it found.
    pub fn probe(&mut self, job: &str, library: &Path, rest: &[&str]) -> StepResult<Vec<String>> {
        let command = Invocation::new(&self.probe).arg(job).arg(self.tree.root.join(library));
        let (finished, observed) = self.start(command.args(rest))?;
        if observed.first_program.is_none() {
            let output = Failure::of(&finished).output;
            return Err(Error::new(format!("the probe {} unwatched: {output}", finished.ending)));
        }
        self.observed.all.extend(observed.all);
        Ok(probe::outcome(&finished))
    }

    /// Runs a program of the tree in the scratch folder, and returns what it printed.
    pub fn run(&mut self, command: Invocation) -> StepResult<String> {
        let (finished, observed) = match self.start(command) {
            Err(error) if process::interrupt().is_none() => {
                return Ok(Err(Failure::new(format!("it cannot be started: {}", error.message()))));
            }
            other => other?,
        };
        self.observed.all.extend(observed.all);
        Ok(if finished.ending.is_success() {
            Ok(finished.output)
        } else {
            Err(Failure::of(&finished))
        })
    }

    /// Runs CMake or a compiler in the scratch folder, with its messages in English.
    pub fn run_tool(&mut self, command: Invocation) -> Result<Finished> {
        let mut english = Changes::default();
        english.set("LC_ALL", "C");
        let (finished, observed) = self.with_changes(&english, |this| this.start(command))?;
        self.observed_in_builds.all.extend(observed.all);
        Ok(finished)
    }

    /// Whether one of the findings so far holds each of these texts.
    pub fn has_reported(&self, texts: &[String]) -> bool {
        let says = |finding: &Finding, text: &String| {
            finding.evidence.iter().any(|line| line.to_string().contains(text))
        };
        let says_all = |finding| texts.iter().all(|text| says(finding, text));
        !texts.is_empty() && self.report.findings.iter().any(says_all)
    }

    fn start(&self, command: Invocation) -> Result<(Finished, Observed)> {
        let command = command.folder(self.scratch.join(""));
        self.harness.run_observed(&command, &Changes::default(), self.options.limit)
    }

    /// Does some work with more changes to the environment of every child.
    pub fn with_changes<T>(&mut self, more: &Changes, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.harness.changes.clone();
        self.harness.changes.0.extend(more.0.clone());
        let result = work(self);
        self.harness.changes = before;
        result
    }

    pub fn step(
        &mut self,
        topic: &Topic,
        subject: impl ToString,
        status: Status,
        detail: impl Into<String>,
    ) {
        let (subject, detail) = (subject.to_string(), detail.into());
        self.report.steps.push(Step { name: topic.id.name(), subject, status, detail });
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
            Err(Failure { cause, output, .. }) => {
                let file_name = paths::show(file);
                let headline = match subject.is_empty() || subject == file_name {
                    _ if file.as_os_str().is_empty() => cause.clone(),
                    true => format!("{file_name}: {cause}"),
                    false => format!("{file_name}, for {subject}: {cause}"),
                };
                let finding = Finding::new(topic.id, Severity::Error, file, headline);
                let lines = output.lines().map(paths::show);
                self.report.findings.push(lines.fold(finding, Finding::detail).help(topic.help()));
                self.step(topic, subject, Status::Failed, cause);
            }
        }
    }
}
