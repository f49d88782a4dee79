//! Running one step with a log, live progress and a share of the jobs.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::commands::Commands;
use super::driver;
use super::isolation::Isolation;
use super::jobs::{Budget, Share, cancelled};
use super::reuse::Trace;
use crate::sys::process::{Ending, GRACE, Group, Invocation};
use crate::sys::progress::{Event, Progress};
use crate::sys::scratch::Lock;
use crate::sys::{Result, files, watch};
use crate::testing::ninja;

/// How long jobs must have been free before a build takes them, since another may be about to start.
const SETTLING: Duration = Duration::from_millis(500);

/// A build that has its folder and its jobs.
pub(super) struct Runner<'a> {
    pub subject: &'a str,
    pub commands: &'a Commands,
    pub isolation: Option<&'a Isolation>,
    pub budget: &'a Budget,
    pub progress: Progress<'a>,
    pub lock: Lock,
    pub share: Share<'a>,
    /// While this is set, steps are watched and add to it.
    pub trace: Option<Trace>,
}

pub(super) struct Step {
    pub name: String,
    /// What a person would type.
    pub command: Invocation,
    pub log: PathBuf,
    pub is_success: bool,
}

impl Runner<'_> {
    fn stage(&self) -> &Path {
        self.isolation.map_or(driver::STAGE.as_ref(), |isolation| &isolation.stage)
    }

    pub fn configure(&mut self) -> Result<Step> {
        self.run("configure", self.commands.configure(), self.commands.driver(self.stage(), None))
    }

    pub fn build_target(&mut self, name: &str, target: &str) -> Result<Step> {
        let (commands, log) = (self.commands, self.begin_log(name)?);
        loop {
            let jobs = self.share.take_fair_part();
            let child = commands.driver(self.stage(), Some((target, jobs)));
            if let Some(ending) = self.run_ninja(child, &log)? {
                return finish(name, commands.build(target, jobs), log, ending);
            }
        }
    }

    /// Runs `child` once, whatever jobs come free.
    pub fn run(&mut self, name: &str, command: Invocation, child: Invocation) -> Result<Step> {
        let (log, budget) = (self.begin_log(name)?, self.budget);
        let ending = self.execute(child, &log, &mut |_| !budget.is_cancelled())?;
        finish(name, command, log, ending.ok_or_else(cancelled)?)
    }

    fn begin_log(&self, name: &str) -> Result<PathBuf> {
        let log = self.commands.workspace.logs().join(format!("{}.log", name.replace('/', "-")));
        files::replace(&log, b"", 0o644).map(|()| log)
    }

    /// `None` if `go_on` stopped it.
    fn execute(
        &mut self,
        child: Invocation,
        log: &Path,
        go_on: &mut dyn FnMut(&Share<'_>) -> bool,
    ) -> Result<Option<Ending>> {
        let output = File::options().append(true).open(log).map_err(files::naming(log))?;
        let mut command = match self.isolation {
            Some(isolation) => isolation.wrap(child).command(),
            None => child.command(),
        };
        // The lock is the child's input, so an orphaned Ninja keeps the folder locked.
        command
            .envs(&self.commands.hidden)
            .stdin(self.lock.handle()?)
            .stdout(output.try_clone()?)
            .stderr(output);
        let mut wait = |group: Group| group.watch(GRACE, || go_on(&self.share));
        let Some(trace) = &mut self.trace else { return wait(Group::spawn(command)?) };
        let watched = watch::run(command, trace.detail(), trace, wait)?;
        if !matches!(watched.result, Ok(Some(Ending::Exited(0)))) {
            trace.note_failures(&files::tail(log, 256 * files::MEGABYTE)?);
        }
        watched.listener.map_or(Ok(()), hand_over)?;
        watched.result
    }

    /// `None` if it was stopped to be given more jobs.
    fn run_ninja(&mut self, child: Invocation, log: &Path) -> Result<Option<Ending>> {
        let (subject, budget, progress) = (self.subject, self.budget, self.progress);
        let (mut looked, mut content_since) = (Instant::now(), Instant::now());
        let ending = self.execute(child, log, &mut |share| {
            if looked.elapsed() >= Duration::from_millis(100) {
                looked = Instant::now();
                let (done, total) = ninja_count(log).unwrap_or((0, 0));
                progress(Event::Count { subject, done, total });
                if !share.is_worth_growing(total.saturating_sub(done)) {
                    content_since = looked;
                }
            }
            !budget.is_cancelled() && looked - content_since < SETTLING
        })?;
        if ending.is_none() && budget.is_cancelled() { Err(cancelled()) } else { Ok(ending) }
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
fn finish(name: &str, command: Invocation, log: PathBuf, ending: Ending) -> Result<Step> {
    let clean = files::begin(&log)?;
    let mut output = BufWriter::new(clean.as_file());
    for line in BufReader::new(files::open(&log)?.0).split(b'\n') {
        let line = line?;
        if !driver::is_chatter(&line) {
            output
                .write_all(&line)
                .and_then(|()| output.write_all(b"\n"))
                .map_err(files::naming(&log))?;
        }
    }
    output.flush().map_err(files::naming(&log))?;
    drop(output);
    files::finish(clean, &log, 0o644)?;
    Ok(Step { name: name.into(), command, log, is_success: ending.is_success() })
}
