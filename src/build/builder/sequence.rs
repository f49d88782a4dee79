//! Configure, build and install; or get the folder ready for tests or a shell.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::audit;
use super::build::Build;
use super::commands::Commands;
use super::folder::History;
use super::script;
use super::step::{Runner, Step};
use crate::build::source;
use crate::format::json::Format;
use crate::format::prose::some_of;
use crate::store::Provenance;
use crate::sys::foreground::{self, Receiver};
use crate::sys::paths::show;
use crate::sys::process::{self, Ending, Invocation};
use crate::sys::progress::{Event, Phase};
use crate::sys::walk::{self, FileType};
use crate::sys::{Blame, Error, Result, environment, files};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Install,
    /// To tests or a shell, which may change anything in the folder.
    Lend,
}

impl Build<'_> {
    /// Builds, and moves what was installed to `tree`.
    pub fn install(&self, tree: &Path) -> Result<Provenance> {
        let mut runner = Runner::new(self, &|_| self.is_incremental)?;
        let history = self.in_folder(&mut runner, Use::Install, &|runner| {
            let step = match self.project.script {
                Some(_) => self.run_script(runner)?,
                None => self.compile(runner).and_then(|()| self.run_install(runner))?,
            };
            self.take_installed(runner, &step, tree)
        })?;
        if !self.is_incremental {
            // It may be a copy of all of LLVM. Whatever uses this folder again makes it anew.
            files::remove(&self.commands.workspace.needs())?;
        }
        let History { reads, gap, unread_defines, .. } = history;
        let is_incremental = self.is_incremental;
        let sought = runner.recorder.sought_in_vain();
        Ok(Provenance {
            reads,
            gap,
            unread_defines,
            is_incremental,
            sought,
            ..Provenance::default()
        })
    }

    /// Builds, unless the folder is just as this very build left it. Tests are not traced.
    pub(super) fn ready_for_tests(&self) -> Result<Runner<'_>> {
        let is_own = |last: &History| {
            let changed = || last.reads.changed(&|question| self.surroundings.answer(question));
            last.only_build == Some(self.key) && changed().is_empty()
        };
        let mut runner = Runner::new(self, &|last| self.is_incremental || is_own(last))?;
        let is_built = runner.history.is_some() && !self.is_incremental;
        self.in_folder(&mut runner, Use::Lend, &|runner| match is_built {
            true => Ok(()),
            false => self.compile(runner),
        })?;
        (runner.is_traced, runner.hidden) = (false, self.commands.hidden.clone());
        Ok(runner)
    }

    /// Runs `words` in the configured folder, with the build's environment and the user's terminal.
    pub fn enter(&self, words: &[OsString]) -> Result<Ending> {
        let (mut runner, subject) = (Runner::new(self, &|_| true)?, self.recipe.name.as_str());
        let configure_again = |runner: &mut Runner<'_>| {
            if self.project.script.is_some() {
                return Ok(());
            }
            let step = runner.build_target("configure-again", "build.ninja")?;
            self.judge(runner, step).map(drop)
        };
        match self.in_folder(&mut runner, Use::Lend, &configure_again) {
            // A configure that fails is a good reason to want a shell.
            Err(error) if error.blame() == Blame::Subject => {
                (self.progress)(Event::Warning(&format!("{subject}: {}", error.message())))
            }
            other => drop(other?),
        }
        (self.progress)(Event::Done { subject, result: None });
        let of_script = self.commands.run_script(runner.share.take_fair_part());
        let step = of_script.unwrap_or_else(|| self.commands.in_build_step(""));
        let mut command = Invocation { words: words.into(), ..step };
        let terminal = ["TERM", "COLORTERM"]
            .into_iter()
            .filter_map(|name| Some((name.into(), environment::get(name)?)));
        let variables = command.variables.get_or_insert_default();
        variables.extend(terminal.chain(self.commands.hidden.clone()));
        process::leave_interrupts();
        Ok(self.answering_git(|| foreground::run(&command, Receiver::Child))?.0)
    }

    /// Configures a new folder, does `work`, and notes what the folder has been through.
    fn in_folder(
        &self,
        runner: &mut Runner<'_>,
        purpose: Use,
        work: &dyn Fn(&mut Runner<'_>) -> Result<()>,
    ) -> Result<History> {
        let is_first = runner.history.is_none();
        let unread_defines = match runner.history.take() {
            Some(last) => {
                runner.recorder.resume(last.reads, last.gap);
                last.unread_defines
            }
            None if self.project.script.is_some() => Vec::new(),
            None => self.configure(runner)?,
        };
        let result = work(runner);
        let history = History {
            version: Format,
            setup: self.setup(),
            only_build: (purpose == Use::Install && is_first && result.is_ok()).then_some(self.key),
            is_lent: purpose == Use::Lend,
            unread_defines,
            reads: runner.recorder.finish(),
            gap: runner.recorder.gap.clone(),
        };
        // Ninja would not repeat the command that read the host's ROCm, so such a folder is given up.
        let is_sound = runner.recorder.fault().is_none();
        let saved = if is_sound { self.save_history(&history) } else { Ok(()) };
        result.and(saved).map(|()| history)
    }

    /// The host's ROCm is the first cause, also of a step that failed.
    fn judge(&self, runner: &mut Runner<'_>, step: Step) -> Result<Step> {
        let workspace = &self.commands.workspace;
        if !runner.is_traced && step.name != "install" {
            let folder = step.command.folder.clone().unwrap_or_else(|| workspace.build());
            runner.recorder.add_declared(&folder, &self.commands.ninja)?;
        }
        let variables = match step.is_success && self.project.script.is_none() {
            true => audit::host_rocm(workspace, &self.toolchain.search_path)?,
            false => None,
        };
        match variables.or_else(|| runner.recorder.fault()) {
            Some(error) => Err(self.fault(&step, error)),
            None => self.require_success(step),
        }
    }

    /// Returns the defines that the project did not read.
    fn configure(&self, runner: &mut Runner<'_>) -> Result<Vec<String>> {
        self.announce(Phase::Configuring);
        let step = runner.configure()?;
        let unread = audit::take_unread_defines(&step.log)?;
        let step = self.judge(runner, step)?;
        audit::output(self.project, &step.log).map_or(Ok(unread), |why| Err(self.fault(&step, why)))
    }

    fn compile(&self, runner: &mut Runner<'_>) -> Result<()> {
        self.announce(Phase::Building);
        runner.use_launcher()?;
        let first = Commands::targets(self.project).filter(|target| *target != "all");
        for (name, target) in first.map(|target| (target, target)).chain([("build", "all")]) {
            let step = runner.build_target(name, target)?;
            self.judge(runner, step)?;
        }
        Ok(())
    }

    fn run_script(&self, runner: &mut Runner<'_>) -> Result<Step> {
        self.announce(Phase::Building);
        runner.use_launcher()?;
        let command = self.commands.run_script(runner.share.take_fair_part()).unwrap_or_default();
        runner.recorder.in_sources = Some(Default::default());
        let step = runner.run("script", command.clone(), command)?;
        if !step.is_success
            && let Some(missed) = source::missed(self.sources, &runner.recorder.sought_in_vain())
        {
            let note = format!("{}: {missed}\n  {}", self.recipe.name, source::ABOUT_LEFT_OUT);
            (self.progress)(Event::Warning(&note));
        }
        let step = self.judge(runner, step)?;
        match self.updated_archive() {
            Some(error) => Err(self.fault(&step, error)),
            None => Ok(step),
        }
    }

    fn run_install(&self, runner: &mut Runner<'_>) -> Result<Step> {
        files::remove(&self.commands.workspace.destination())?;
        let step = runner.run("install", self.commands.install(), self.commands.install())?;
        self.judge(runner, step)
    }

    /// Moves what `step` has installed to `tree`.
    fn take_installed(&self, runner: &Runner<'_>, step: &Step, tree: &Path) -> Result<()> {
        let workspace = &self.commands.workspace;
        let (destination, prefix) = (workspace.destination(), workspace.installed());
        fs_err::create_dir_all(&prefix)?;
        if prefix.is_symlink() {
            let error = Error::fault("it has made the prefix a link").help("copy the files there");
            return Err(self.fault(step, error));
        }
        fs_err::rename(&prefix, tree)?;
        let strays =
            walk::walk_all(&destination)?.into_iter().filter(|(_, kind)| *kind != FileType::Folder);
        let strays: Vec<String> = strays.map(|(path, _)| show(Path::new("/").join(path))).collect();
        let outside = format!("it installs outside the prefix: {}", some_of(&strays, 5));
        let error = match self.project.script {
            Some(_) if strays.is_empty() => script::misplaced(tree, &runner.recorder)?,
            Some(_) => Some(Error::fault(outside).help(script::HOW_TO_INSTALL)),
            None if strays.is_empty() => None,
            None => Some(Error::fault(outside).help(
                "give those files a relative DESTINATION, or switch them off under [cmake.defines]",
            )),
        };
        error.map_or_else(|| unshare(tree), |error| Err(self.fault(step, error)))
    }
}

/// A file that was installed as a hard link could be changed through its other name.
fn unshare(tree: &Path) -> Result<()> {
    for (path, _) in walk::walk_all(tree)?.iter().filter(|(_, kind)| *kind == FileType::File) {
        let (path, found) = (tree.join(path), fs_err::symlink_metadata(tree.join(path))?);
        if found.nlink() > 1 {
            let copy = files::begin(&path)?;
            files::copy(&path, copy.path(), 0o600)?;
            files::finish(copy, &path, found.mode())?;
        }
    }
    Ok(())
}
