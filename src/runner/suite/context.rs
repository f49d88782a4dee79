//! What every part of a run shares: the tree, the source, the settings and the output folder.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::definition::Suite;
use super::options::{Goal, Options};
use super::output::{self, Output};
use super::toolchain::{self, Toolchain};
use super::{relocate, source};
use crate::format::setting::{Value, Word};
use crate::model::environment::Layout;
use crate::model::environment::variables::Changes;
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::report::verdict::{Status, Verdict};
use crate::runner::evidence::{self, Scene};
use crate::runner::run::{self, Harness};
use crate::runner::virtual_gpu::{Driver, Session};
use crate::sys::Result;
use crate::sys::environment::Variables;
use crate::sys::paths::{self, show};
use crate::sys::process::{Finished, Invocation};
use crate::sys::progress::{self, Event, Phase, Progress};
use crate::sys::scratch::Scratch;

const DEFAULT_LIMIT: Duration = Duration::from_secs(60);
const TEMPORARY: &str = "tmp";

pub struct Context<'a> {
    pub suite: &'a Suite,
    pub options: &'a Options,
    pub harness: Harness<'a>,
    /// The virtual GPUs.
    pub driver: Option<Driver>,
    pub toolchain: Toolchain,
    pub output: Output,
    pub places: Placeholders,
    /// The suite's `[env]`.
    pub variables: Variables,
    pub limit: Duration,
    pub progress: Progress<'a>,
    /// The files of the source, if they are few enough for each bundle.
    pub small_source: OnceLock<Option<Vec<PathBuf>>>,
    host: &'a Host,
    scene: OnceLock<Scene>,
    scratch: Option<Scratch>,
}

pub struct Placeholders {
    pub source: PathBuf,
    pub targets: Vec<GpuTarget>,
    prefix: PathBuf,
}

impl Placeholders {
    pub fn expand(&self, text: &str) -> OsString {
        paths::fill(text, &self.values(&self.source))
    }

    pub fn values(&self, source: &Path) -> [(&'static str, OsString); 4] {
        let is_spirv = self.targets.iter().any(GpuTarget::is_spirv);
        [
            ("@SOURCE@", source.into()),
            ("@PREFIX@", self.prefix.clone().into()),
            ("@OFFLOAD_ARCH@", toolchain::offload_flags(&self.targets).join(" ").into()),
            ("@IS_SPIRV@", if is_spirv { "ON" } else { "OFF" }.into()),
        ]
    }

    /// Expanded, and without stray spaces around them.
    pub fn flags(&self, flags: &[Value]) -> Vec<OsString> {
        flags.iter().map(|flag| self.expand(flag.0.trim())).collect()
    }
}

impl<'a> Context<'a> {
    pub fn new(
        host: &'a Host,
        tree: &Layout,
        suite: &'a Suite,
        source: PathBuf,
        options: &'a Options,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let mut of_virtual_gpus = Vec::new();
        for target in options.virtual_gpus.iter().map(|gpu| gpu.target()) {
            if !of_virtual_gpus.contains(target) {
                of_virtual_gpus.push(target.clone());
            }
        }
        let stated = [&options.gpus, &suite.file.gpu, &of_virtual_gpus];
        let targets = match stated.into_iter().find(|list| !list.is_empty()) {
            Some(stated) => stated.clone(),
            None => toolchain::default_targets(host, tree)?,
        };
        let places = Placeholders { source, targets, prefix: tree.root.clone() };
        let usual = output::usual(&suite.name, options.shard);
        let waiting = Event::Phase { subject: &suite.name, doing: Phase::WaitingForOutput };
        let output = match (options.goal, options.output.clone().unwrap_or(usual)) {
            // A list must not cost the results of the last run.
            (Goal::List, _) => Output::temporary()?,
            (_, folder) => {
                Output::claim(folder, suite.built.is_some(), options.origin.as_ref(), || {
                    progress(waiting)
                })?
            }
        };
        let variables: Variables = match &suite.built {
            Some(built) => built.variables(&output.build(), &tree.root),
            None => (suite.file.env.iter())
                .map(|(name, value)| (name.0.clone().into(), places.expand(&value.0)))
                .collect(),
        };
        let settings = run::Options {
            store: options.store.clone(),
            allow: vec![output.build()],
            isolate: options.isolate,
            variables: variables.clone(),
        };
        let harness = Harness::new(&tree.root, host, &settings)?;
        let stated_limit =
            suite.file.timeout.map(|seconds| Duration::from_secs(seconds.get().into()));
        let gpus = &options.virtual_gpus;
        // One for all tests, which may hand each other files. Its path is short enough for a socket.
        let has_own = variables.contains_key(OsStr::new("TMPDIR"));
        let scratch = (!has_own).then(Scratch::temporary).and_then(Result::ok);
        let scratch = scratch.filter(|own| std::fs::create_dir(own.join(TEMPORARY)).is_ok());
        Ok(Self {
            small_source: OnceLock::new(),
            host,
            scene: OnceLock::new(),
            scratch,
            driver: (!gpus.is_empty()).then(|| Driver::new(gpus, &harness.home)).transpose()?,
            toolchain: Toolchain::new(tree, harness.plain_name(&tree.root)?),
            limit: options.limit.or(stated_limit).unwrap_or(DEFAULT_LIMIT),
            suite,
            options,
            harness,
            output,
            places,
            variables,
            progress,
        })
    }

    /// The tests' `TMPDIR`, unless the suite sets that.
    pub fn temporary(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(|scratch| scratch.join(TEMPORARY))
    }

    pub fn scene(&self) -> &Scene {
        self.scene.get_or_init(|| {
            let Harness { tree, home, .. } = &self.harness;
            let gpus = evidence::gpus(self.host, &self.options.virtual_gpus);
            Scene::new(&tree.root, gpus, home, self.harness.variables())
        })
    }

    /// The suite's flags, those of one part, then the command line's: the last wins.
    pub fn compile_flags(&self, own: &[Value]) -> Vec<OsString> {
        let extra = self.options.flags.iter().map(OsString::from).collect();
        [self.places.flags(&self.suite.file.flags), self.places.flags(own), extra].concat()
    }

    pub fn link_flags(&self) -> Vec<OsString> {
        let room = Vec::from_iter((self.options.goal == Goal::Build).then(relocate::room_flag));
        [self.toolchain.link_flags(), room, self.places.flags(&self.suite.file.link_flags)].concat()
    }

    /// On virtual GPUs, begins the session of a command that gets `changes`, and adds to those.
    pub fn begin_session(&self, changes: &mut Changes) -> Result<Option<Session<'_>>> {
        let Some(driver) = &self.driver else { return Ok(None) };
        let session = driver.session(&changes.applied_to(self.harness.variables()))?;
        changes.0.extend(session.changes().0.clone());
        Ok(Some(session))
    }

    /// A copy of the source that builds and tests may write into. The first call makes it.
    pub fn working_copy(&self) -> Result<PathBuf> {
        let copy = self.output.source();
        if !copy.exists() {
            source::copy(&self.places.source, &copy, &self.harness.tree.root)?;
        }
        Ok(copy)
    }

    /// A test's own limit holds, unless `--timeout` is shorter.
    pub fn limit_of(&self, own: Option<Duration>) -> Duration {
        own.map_or(self.limit, |own| own.min(self.options.limit.unwrap_or(own)))
    }

    pub fn is_wanted(&self, name: &str) -> bool {
        let Options { only, exclude, .. } = self.options;
        let holds = |parts: &[String]| parts.iter().any(|part| name.contains(part));
        (only.is_empty() || holds(only)) && !holds(exclude)
    }

    pub fn announce<T>(&self, subject: &str, doing: Phase<'_>, work: impl FnOnce() -> T) -> T {
        progress::during(self.progress, subject, doing, work)
    }

    /// Runs one step of a build under the watch. Its status is `Passed` or `NotBuilt`.
    pub fn build(&self, step: &Invocation) -> Result<Verdict> {
        self.build_with(step, |finished| Ok(finished.output))
    }

    /// As [`Self::build`], for a step whose output is data, and so must not be cut.
    pub fn ask(&self, step: &Invocation) -> Result<Verdict> {
        self.build_with(step, |finished| finished.whole_output())
    }

    fn build_with(
        &self,
        step: &Invocation,
        output: fn(Finished) -> Result<String>,
    ) -> Result<Verdict> {
        let (finished, findings) =
            self.harness.run(step, &Changes::default(), self.options.build_limit)?;
        let tool = show(step.program().file_name().unwrap_or_default());
        let verdict = match finished.ending {
            ending if ending.is_success() => Verdict::new(Status::Passed, ""),
            ending => Verdict::new(Status::Failed, format!("{tool} {ending}")),
        };
        let mut verdict = verdict.with_output(output(finished)?);
        verdict.add_findings(&findings);
        if verdict.status.is_failure() {
            verdict.status = Status::NotBuilt;
        }
        Ok(verdict)
    }
}

/// A test's name, after that of its part of the suite if that has one.
pub fn test_name(part: Option<&Word>, own: impl AsRef<OsStr>) -> String {
    part.map_or(String::new(), |part| format!("{}/", part.0)) + &show(own)
}
