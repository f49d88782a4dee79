//! Is this machine fit to build a tree, or to run one? Look once, then let each check read that.

mod checks;
mod machine;
mod record;

use std::path::PathBuf;

use serde::Serialize;

use crate::format::report::{Finding, Severity, Topic};
use crate::model::host::Host;
use crate::model::host::device::User;
use crate::model::rocm::selection;
use crate::sys::Result;
use checks::CHECKS;
use machine::Machine;
pub use record::record;

pub struct Options {
    pub prefix: Option<PathBuf>,
    pub require_gpu: bool,
    /// Whose access to the GPUs is judged, if not our own.
    pub user: Option<User>,
    pub store: Option<PathBuf>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub checks: Vec<Checked>,
    /// What the runtime takes the visible GPUs for, each target once.
    pub gpus: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    pub name: &'static str,
    /// "ok", or the severity of its worst finding.
    pub status: &'static str,
    /// What it saw, in one line.
    pub summary: String,
}

pub fn topics() -> Vec<Topic> {
    CHECKS.iter().map(|check| check.topic).collect()
}

pub fn examine(host: &Host, options: &Options) -> Result<Report> {
    let machine = Machine::new(host, options)?;
    let mut report = Report::default();
    for check in CHECKS {
        let (summary, findings) = (check.run)(&machine);
        let worst = findings.iter().map(|finding| finding.severity).min();
        let status = worst.map_or("ok", Severity::name);
        report.checks.push(Checked { name: check.topic.name, status, summary });
        report.findings.extend(findings);
    }
    report.findings.sort_by_key(|finding| finding.severity);
    report.gpus = selection::targets(&machine.variables, machine.gpus.present());
    Ok(report)
}
