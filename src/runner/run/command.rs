//! `stage run`: one command in the foreground, on the machine's GPUs or on virtual ones.

use std::path::Path;

use super::harness::{Harness, dump_changes};
use crate::report::Finding;
use crate::runner::virtual_gpu::{Driver, Rehearsal, VirtualGpu};
use crate::sys::Result;
use crate::sys::process::{self, Ending, Invocation};

pub struct Ran {
    pub ending: Ending,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// On virtual GPUs. Its findings are among the others.
    pub rehearsal: Option<Rehearsal>,
}

/// `dump` is a folder for comgr's logs and files, and for GPU code that the runtime refused.
pub fn run(
    harness: &Harness<'_>,
    command: &Invocation,
    virtual_gpus: &[VirtualGpu],
    dump: Option<&Path>,
) -> Result<Ran> {
    let mut changes = dump_changes(dump)?;
    if virtual_gpus.is_empty() {
        let (ending, findings) = harness.run_in_foreground(command, &changes)?;
        return Ok(Ran { ending, findings, rehearsal: None });
    }
    let driver = Driver::new(virtual_gpus, &harness.home)?;
    let session = driver.session(&harness.variables())?;
    changes.0.extend(session.changes().0.clone());
    let (ending, mut findings) = harness.run_in_foreground(command, &changes)?;
    // Until now signals went to the command. Loading its code again can take a while.
    process::catch_interrupts()?;
    let mut rehearsal = session.finish(dump)?;
    findings.append(&mut rehearsal.findings);
    findings.sort_by_key(|finding| finding.severity);
    Ok(Ran { ending, findings, rehearsal: Some(rehearsal) })
}
