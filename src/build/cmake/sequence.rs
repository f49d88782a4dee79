//! Configure, build and install, in a folder that may hold an earlier build.

use std::ffi::OsString;
use std::path::Path;

use super::audit;
use super::build::Build;
use super::commands::{Commands, GIT_DESCRIBE};
use super::reuse::{self, Folder, Trace, Unsafe};
use super::step::{Runner, Step};
use crate::build::store::Provenance;
use crate::format::report::some_of;
use crate::model::manifest::INSTALL_PREFIX;
use crate::sys::foreground::{self, Receiver};
use crate::sys::paths::show;
use crate::sys::process::{self, Ending, Invocation};
use crate::sys::progress::{Event, Phase};
use crate::sys::walk::{self, FileType};
use crate::sys::{Blame, Error, Result, environment, files, watch};

/// Each further round follows one more dependency that the project has not declared.
const ROUND_LIMIT: usize = 6;

type Work<'w> = &'w dyn Fn(&mut Runner<'_>, &mut Folder<'_>) -> Result<()>;

fn check_watch() -> Result<()> {
    match environment::setting("STAGE_BUILD_WATCH").as_deref() {
        Some("off") => Err(Error::new("STAGE_BUILD_WATCH is off")),
        _ => watch::check(),
    }
}

impl Build<'_> {
    /// Builds, and moves what was installed to `tree`.
    pub fn install(&self, tree: &Path, from_empty: bool) -> Result<Provenance> {
        let mut runner = self.runner()?;
        let folder = self.in_folder(&mut runner, from_empty, &|runner, folder| {
            self.compile(runner, folder)?;
            self.run_install(runner, folder, tree)
        })?;
        let mut provenance = folder.provenance();
        let is_checkout = self.sources.iter().any(|(_, source)| source.root.join(".git").exists());
        if folder.ran_git_describe() && is_checkout && !self.states_version() {
            provenance.warnings.push(format!(
                "it runs `git describe`, and builds from a copy without .git, so its version may differ from the checkout's\n  \
                 help: state the answer as {GIT_DESCRIBE} under [cmake.env]"
            ));
        }
        Ok(provenance)
    }

    /// Builds. What tests then do is not watched, and is set aside before the next build.
    pub(super) fn ready_for_tests(&self) -> Result<Runner<'_>> {
        let mut runner = self.runner()?;
        self.in_folder(&mut runner, false, &|runner, folder| self.compile(runner, folder))?;
        reuse::bring_back(&self.commands.workspace)?;
        Ok(runner)
    }

    /// Runs `words` in the configured folder, with the build's environment and the user's terminal.
    pub fn enter(&self, words: &[OsString]) -> Result<Ending> {
        let mut runner = self.runner()?;
        match self.in_folder(&mut runner, false, &|_, _| Ok(())) {
            // A configure that fails is a good reason to want a shell.
            Err(error) if error.blame() == Blame::Subject => self.warn(&error.message()),
            other => drop(other?),
        }
        reuse::bring_back(&self.commands.workspace)?;
        (self.progress)(Event::Done { subject: self.recipe.name.as_str(), result: None });
        let mut command = Invocation { words: words.into(), ..self.commands.in_build_step("") };
        let terminal = ["TERM", "COLORTERM"]
            .into_iter()
            .filter_map(|name| Some((name.into(), environment::get(name)?)));
        command
            .variables
            .get_or_insert_default()
            .extend(terminal.chain(self.commands.hidden.clone()));
        process::leave_interrupts();
        foreground::run(&command, Receiver::Child)
    }

    fn note(&self, text: &str) {
        (self.progress)(Event::Note(&format!("{}: {text}", self.recipe.name)));
    }

    fn warn(&self, text: &str) {
        (self.progress)(Event::Warning(&format!("{}: {text}", self.recipe.name)));
    }

    /// Configures if need be and does `work`. If the folder proves unsafe, starts again from nothing.
    fn in_folder(
        &self,
        runner: &mut Runner<'_>,
        from_empty: bool,
        work: Work<'_>,
    ) -> Result<Folder<'_>> {
        let watch = check_watch();
        let mut folder = Folder::open(self.setup(), watch.err().map(|error| error.message()))?;
        let mut attempt = |folder: &mut Folder<'_>| {
            self.configure(runner, folder)?;
            work(runner, folder)
        };
        if from_empty {
            folder.empty()?;
        }
        let mut result = attempt(&mut folder);
        if let Some(why) = result.as_ref().err().and_then(Error::find::<Unsafe>) {
            self.note(&format!("starting from an empty build folder: {why}"));
            result = folder.empty().and_then(|()| attempt(&mut folder));
        }
        if let Some(gap) = folder.gap() {
            self.warn(&format!(
                "what the build reads was not checked: {gap}\n  its result is not shared, and its build folder is not used again"
            ));
        }
        let saved = folder.save();
        result.and(saved).map(|()| folder)
    }

    /// Runs a step, and returns what it did even if it was stopped.
    fn traced(
        &self,
        runner: &mut Runner<'_>,
        trace: Option<Trace>,
        step: &mut dyn FnMut(&mut Runner<'_>) -> Result<Step>,
    ) -> (Result<Step>, Trace) {
        runner.trace = trace;
        let step = step(runner);
        (step, runner.trace.take().unwrap_or_else(|| Trace::of_step(&self.commands)))
    }

    fn configure(&self, runner: &mut Runner<'_>, folder: &mut Folder<'_>) -> Result<()> {
        let workspace = &self.commands.workspace;
        folder.find_changes()?;
        if folder.is_configured() {
            return folder.update();
        }
        if let Some(cause) = folder.why_configure() {
            self.note(&format!("configuring again: {cause}"));
        }
        self.announce(Phase::Configuring);
        folder.begin_configure()?;
        files::remove(&workspace.logs())?;
        let trace = folder.is_watched().then(|| Trace::of_step(&self.commands));
        let (step, trace) = self.traced(runner, trace, &mut |runner| runner.configure());
        let (step, configure) = (step?, folder.resolve(&trace));
        let variables = match step.is_success {
            true => audit::host_rocm(workspace, &self.toolchain.search_path)?,
            false => None,
        };
        if let Some(error) = variables.or_else(|| folder.host_rocm_in(&configure)) {
            return Err(self.fault(&step, error));
        }
        let step = self.require_success(step)?;
        if let Some(error) = audit::output(self.project, &step.log) {
            return Err(self.fault(&step, error));
        }
        folder.end_configure(configure, self.commands.list_jobs(Commands::targets(self.project)))
    }

    fn compile(&self, runner: &mut Runner<'_>, folder: &mut Folder<'_>) -> Result<()> {
        self.announce(Phase::Building);
        for _ in 0..ROUND_LIMIT {
            let trace = folder.is_watched().then(|| Trace::of_jobs(&self.commands));
            let (step, trace) =
                self.traced(runner, trace, &mut |runner| self.build_targets(runner));
            let absorbed = folder.end_round(&trace);
            let step = step?;
            absorbed?;
            if let Some(cause) = folder.reset_stale(step.is_success)? {
                self.note(&format!("building again what Ninja would leave out of date: {cause}"));
                continue;
            }
            return match folder.host_rocm() {
                Some(error) => Err(self.fault(&step, error)),
                None => self.require_success(step).map(drop),
            };
        }
        Err(Error::of(Unsafe::Unsettled))
    }

    /// Returns the last step, which is the one that failed if any did.
    fn build_targets(&self, runner: &mut Runner<'_>) -> Result<Step> {
        for target in Commands::targets(self.project).filter(|target| *target != "all") {
            let step = runner.build_target(target, target)?;
            if !step.is_success {
                return Ok(step);
            }
        }
        runner.build_target("build", "all")
    }

    fn run_install(
        &self,
        runner: &mut Runner<'_>,
        folder: &mut Folder<'_>,
        tree: &Path,
    ) -> Result<()> {
        let destination = self.commands.workspace.destination();
        files::remove(&destination)?;
        let trace = folder.is_watched().then(|| Trace::of_step(&self.commands));
        let (step, trace) = self.traced(runner, trace, &mut |runner| {
            runner.run("install", self.commands.install(), self.commands.install())
        });
        let (step, install) = (step?, folder.resolve(&trace));
        if let Some(error) = folder.host_rocm_in(&install) {
            return Err(self.fault(&step, error));
        }
        let step = self.require_success(step)?;
        folder.end_install(install)?;
        let prefix = destination.join(&INSTALL_PREFIX[1..]);
        fs_err::create_dir_all(&prefix)?;
        fs_err::rename(&prefix, tree)?;
        let strays =
            walk::walk_all(&destination)?.into_iter().filter(|(_, kind)| *kind != FileType::Folder);
        let strays: Vec<String> = strays.map(|(path, _)| show(Path::new("/").join(path))).collect();
        if strays.is_empty() {
            return Ok(());
        }
        let error = Error::fault(format!("it installs outside the prefix: {}", some_of(strays, 5)));
        let help =
            "give those files a relative DESTINATION, or switch them off under [cmake.defines]";
        Err(self.fault(&step, error.help(help)))
    }
}
