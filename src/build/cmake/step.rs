//! Running one step with a log, live progress and a share of the jobs.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::jobs::{Share, cancelled};
use super::{Build, Commands, driver};
use crate::sys::process::{Ending, GRACE, Group, Invocation};
use crate::sys::progress::Event;
use crate::sys::scratch::Lock;
use crate::sys::{Result, files};

/// How long jobs must have been free before a build takes them: the next component may be about to.
const SETTLING: Duration = Duration::from_millis(500);

/// A build that has its folder and its jobs.
pub(super) struct Runner<'a> {
    pub build: &'a Build<'a>,
    pub lock: Lock,
    pub share: Share<'a>,
}

pub(super) struct Step {
    pub name: String,
    /// What a person would type.
    pub command: Invocation,
    pub log: PathBuf,
    pub is_success: bool,
}

impl Runner<'_> {
    pub fn configure(&mut self) -> Result<Step> {
        let commands = &self.build.commands;
        self.run("configure", commands.configure(), commands.driver(None))
    }

    pub fn build_target(&mut self, commands: &Commands, name: &str, target: &str) -> Result<Step> {
        let log = self.begin_log(name)?;
        loop {
            let jobs = self.share.take_fair_part();
            if let Some(ending) = self.watch(commands.driver(Some((target, jobs))), &log)? {
                return finish(name, commands.build(target, jobs), log, ending);
            }
        }
    }

    /// Runs `child` once, whatever jobs come free.
    pub fn run(&mut self, name: &str, command: Invocation, child: Invocation) -> Result<Step> {
        let log = self.begin_log(name)?;
        let ending = self.spawn(child, &log)?.watch(GRACE, || !self.build.budget.is_cancelled())?;
        finish(name, command, log, ending.ok_or_else(cancelled)?)
    }

    fn begin_log(&self, name: &str) -> Result<PathBuf> {
        let log =
            self.build.commands.workspace.logs().join(format!("{}.log", name.replace('/', "-")));
        files::replace(&log, b"", 0o644).map(|()| log)
    }

    fn spawn(&self, child: Invocation, log: &Path) -> Result<Group> {
        let output = File::options().append(true).open(log).map_err(files::naming(log))?;
        let mut command = child.command();
        // As its input the child holds the folder's lock, so no later run meets it there.
        command
            .envs(&self.build.commands.hidden)
            .stdin(self.lock.handle()?)
            .stdout(output.try_clone()?)
            .stderr(output);
        Group::spawn(command)
    }

    /// `None` if it was stopped to be given more jobs.
    fn watch(&self, child: Invocation, log: &Path) -> Result<Option<Ending>> {
        let (subject, budget) = (self.build.recipe.name.as_str(), self.build.budget);
        let (mut looked, mut content_since) = (Instant::now(), Instant::now());
        let ending = self.spawn(child, log)?.watch(GRACE, || {
            if looked.elapsed() >= Duration::from_millis(100) {
                looked = Instant::now();
                let (done, total) = ninja_count(log).unwrap_or((0, 0));
                (self.build.progress)(Event::Count { subject, done, total });
                if !self.share.is_worth_growing(total.saturating_sub(done)) {
                    content_since = looked;
                }
            }
            !budget.is_cancelled() && looked - content_since < SETTLING
        })?;
        if ending.is_none() && budget.is_cancelled() { Err(cancelled()) } else { Ok(ending) }
    }
}

/// The last `[done/total]` that Ninja printed.
fn ninja_count(log: &Path) -> Option<(u64, u64)> {
    let tail = files::tail(log, 8192).ok()?;
    String::from_utf8_lossy(&tail).lines().rev().find_map(|line| {
        let (done, total) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
        Some((done.parse().ok()?, total.parse().ok()?))
    })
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
