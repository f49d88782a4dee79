//! `stage run`: one command in the foreground, on the machine's GPUs or on virtual ones.

use std::path::Path;
use std::time::Duration;

use super::harness::{Harness, Outcome, dump_changes};
use crate::model::environment::variables::COMPILES;
use crate::report::Finding;
use crate::report::stacks::ProcessStacks;
use crate::runner::virtual_gpu::{Driver, Rehearsal, VirtualGpu};
use crate::sys::Result;
use crate::sys::process::{self, Ending, Invocation};

/// On a virtual GPU, a program that waits for a kernel's result would wait for ever.
const VIRTUAL_LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub virtual_gpus: &'a [VirtualGpu],
    /// A folder for comgr's logs and files, and for GPU code that the runtime refused.
    pub dump: Option<&'a Path>,
    /// A folder for the record of comgr's actions.
    pub recording: Option<&'a Path>,
    /// Without one, only a command on virtual GPUs has a limit.
    pub limit: Option<Duration>,
}

pub struct Ran {
    pub ending: Ending,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// If it failed: of its processes that crashed, then of those that ran out of time.
    pub stacks: Vec<ProcessStacks>,
    /// On virtual GPUs. Its findings are among the others.
    pub rehearsal: Option<Rehearsal>,
}

pub fn run(harness: &Harness<'_>, command: &Invocation, settings: Settings<'_>) -> Result<Ran> {
    let Settings { virtual_gpus, dump, recording, limit } = settings;
    let mut changes = dump_changes(dump)?;
    if harness.has_own_temporary() {
        changes.0.remove("TMPDIR");
    }
    recording.iter().for_each(|folder| changes.set(COMPILES, folder));
    if virtual_gpus.is_empty() {
        let Outcome { ending, findings, stacks } =
            harness.run_in_foreground(command, &changes, limit)?;
        return Ok(Ran { ending, findings, stacks, rehearsal: None });
    }
    let driver = Driver::new(virtual_gpus, &harness.home)?;
    let session = driver.session(&harness.variables())?;
    changes.0.extend(session.changes().0.clone());
    let Outcome { ending, mut findings, stacks } =
        harness.run_in_foreground(command, &changes, limit.or(Some(VIRTUAL_LIMIT)))?;
    // Until now signals went to the command. Loading its code again can take a while.
    process::catch_interrupts()?;
    let mut rehearsal = session.finish(dump)?;
    findings.append(&mut rehearsal.findings);
    findings.sort_by_key(|finding| finding.severity);
    Ok(Ran { ending, findings, stacks, rehearsal: Some(rehearsal) })
}
