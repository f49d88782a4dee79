//! Running one step with a log, live progress and a share of the jobs.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::Mode;
use rustix::process::umask;

use super::build::Build;
use super::folder::History;
use super::jobs::{Share, cancelled};
use crate::build::reads::{Places, Recorder};
use crate::cmake::{driver, ninja};
use crate::store::{LAYOUT, Question};
use crate::sys::environment::Variables;
use crate::sys::process::{GRACE, Group, Invocation};
use crate::sys::progress::{Event, Phase};
use crate::sys::scratch::Lock;
use crate::sys::{Result, files, trace};

/// Runs a command whose input is the lock, and keeps the lock from it and from its daemons.
const HOLD_LOCK: [&str; 4] = ["/bin/sh", "-c", r#""$@" </dev/null; exit"#, "sh"];

/// A build that has its folder and its jobs.
pub(super) struct Runner<'a> {
    pub build: &'a Build<'a>,
    /// Of the last folder, if that is used again.
    pub history: Option<History>,
    pub share: Share<'a>,
    pub recorder: Recorder<'a>,
    pub is_traced: bool,
    /// For the launcher: set, and never shown.
    pub hidden: Variables,
    lock: Lock,
}

pub(super) struct Step {
    pub name: String,
    /// What a person would type.
    pub command: Invocation,
    pub log: PathBuf,
    pub is_success: bool,
}

impl<'a> Runner<'a> {
    /// Waits for the component's folder and for a job, and gets the folder ready.
    pub fn new(build: &'a Build<'a>, may_reuse: &dyn Fn(&History) -> bool) -> Result<Self> {
        let workspace = &build.commands.workspace;
        let lock = build.store.lock(workspace.name(), || build.announce(Phase::WaitingForBuild))?;
        let share = build.budget.join()?;
        build.check_inputs()?;
        let history = build.open_folder(may_reuse)?;
        let places = Places::new(
            &workspace.root,
            build
                .sources
                .iter()
                .map(|(name, source)| (workspace.source(name), &*source.root))
                .collect(),
            files::real_path(&build.store.root.join(LAYOUT))?,
            workspace.stand_ins(),
            &build.toolchain.search_path,
            build.isolation.is_some(),
        )?;
        let wrapper = build.isolation.iter().map(|isolation| isolation.bubblewrap.program());
        let helpers = wrapper.chain([driver::STAGE.as_ref()]).flat_map(Path::canonicalize);
        let ask = Box::new(|question: &Question| build.surroundings.answer(question));
        let mut recorder = Recorder::new(places, ask, helpers.collect());
        recorder.add(Question::Tools);
        recorder.gap = build.why_untraced.map(Into::into);
        let (is_traced, hidden) = (build.why_untraced.is_none(), build.commands.hidden.clone());
        Ok(Self { build, history, share, recorder, is_traced, hidden, lock })
    }

    /// This program, for a child to run. Not its path, which an upgrade may replace meanwhile.
    pub fn stage(&self) -> PathBuf {
        let own = || Path::new("/proc/self").canonicalize().unwrap_or_default().join("exe");
        self.build.isolation.as_ref().map_or_else(own, |isolation| isolation.stage.clone())
    }

    pub fn configure(&mut self) -> Result<Step> {
        let commands = &self.build.commands;
        self.execute("configure", commands.configure(), commands.driver(&self.stage(), None))
    }

    pub fn build_target(&mut self, name: &str, target: &str) -> Result<Step> {
        let commands = &self.build.commands;
        let count_jobs = || {
            let listed = commands.list_jobs(target).output(Duration::from_secs(600));
            listed.map_or(0, |listed| listed.lines().count())
        };
        let jobs = self.share.take_for_build(count_jobs)?;
        let child = commands.driver(&self.stage(), Some((target, jobs)));
        let step = self.execute(name, commands.build(target, jobs), child);
        self.share.keep_one();
        step
    }

    /// `child` is what runs, and `command` what a person would type for it.
    pub fn run(&mut self, name: &str, command: Invocation, mut child: Invocation) -> Result<Step> {
        child.words.splice(..0, HOLD_LOCK.map(Into::into));
        self.execute(name, command, child)
    }

    fn execute(&mut self, name: &str, by_hand: Invocation, mut child: Invocation) -> Result<Step> {
        let (build, subject) = (self.build, self.build.recipe.name.as_str());
        let log = build.commands.workspace.logs().join(format!("{}.log", name.replace('/', "-")));
        files::write(&log, b"", 0o644)?;
        let output = File::options().append(true).open(&log).map_err(files::naming(&log))?;
        let folder = child.folder.take().unwrap_or_else(|| ".".into());
        let mut command = match &build.isolation {
            Some(isolation) => isolation.bubblewrap.wrap(child).command(),
            None => child.command(),
        };
        // The lock is the child's input, so a step that outlives `stage` keeps the folder locked.
        command.envs(&self.hidden).stdin(self.lock.handle()?);
        command.stdout(output.try_clone()?).stderr(output);
        // A project may pack files with their modes, so the caller's umask would be an input.
        let set_umask = || Ok(_ = umask(Mode::from_raw_mode(0o022)));
        // SAFETY: between fork and exec this makes one system call, and allocates nothing.
        unsafe { command.pre_exec(set_umask) };
        let wait = |group: Group| {
            group.wait_while(GRACE, || {
                if let Some((done, total)) = ninja_count(&log) {
                    (build.progress)(Event::Count { subject, done, total });
                }
                !build.budget.is_cancelled()
            })
        };
        let (ending, asked) = build.answering_git(|| {
            if !self.is_traced {
                command.current_dir(&folder);
                return wait(Group::spawn(command)?);
            }
            let traced = trace::run(command, &folder, &mut self.recorder, wait)?;
            traced.listener.map_or(Ok(()), hand_over)?;
            traced.result
        })?;
        asked.into_iter().for_each(|question| self.recorder.add(Question::Describe(question)));
        let is_success = ending.ok_or_else(cancelled)?.is_success();
        drop_chatter(&log)?;
        Ok(Step { name: name.into(), command: by_hand, log, is_success })
    }
}

/// A daemon that a step started, such as sccache's server, must work for as long as it lives.
fn hand_over(listener: OwnedFd) -> Result<()> {
    let mut command = driver::server().command();
    command.process_group(0).stdin(listener).stdout(Stdio::null()).stderr(Stdio::null());
    let mut server = command.spawn()?;
    std::thread::spawn(move || server.wait());
    Ok(())
}

/// The last `[done/total]` that Ninja printed.
fn ninja_count(log: &Path) -> Option<(u64, u64)> {
    let tail = files::tail(log, 8192).ok()?;
    String::from_utf8_lossy(&tail).lines().rev().find_map(ninja::count)
}

/// Leaves in the log only what the tools printed.
fn drop_chatter(log: &Path) -> Result<()> {
    let old = BufReader::new(files::open(log)?.0);
    files::remove(log)?;
    let mut output = BufWriter::new(fs_err::File::create(log)?);
    for line in old.split(b'\n') {
        let line = line?;
        if !driver::is_chatter(&line) {
            output.write_all(&line).and_then(|()| output.write_all(b"\n"))?;
        }
    }
    Ok(output.flush()?)
}
