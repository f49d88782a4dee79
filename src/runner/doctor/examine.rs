//! Running the checks, and their report.

use std::path::PathBuf;

use serde::Serialize;

use super::checks::CHECKS;
use super::machine::{Machine, Options};
use crate::inspect::verify;
use crate::model::host::Host;
use crate::model::rocm::selection;
use crate::report::{Finding, Severity, Topic};
use crate::sys::{Result, environment};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub checks: Vec<Checked>,
    /// What the runtime takes the visible GPUs for, each target once.
    pub gpus: Vec<String>,
    /// The GPUs that HIP would list now, in its order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
}

#[derive(Debug, Serialize)]
pub struct Device {
    pub target: Option<String>,
    /// The path of its render node.
    pub render: PathBuf,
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
    let mut machine = Machine::new(host, options)?;
    // These are saved as the runner's, so they must not depend on one tree's runtime.
    let gpus = selection::targets(&environment::all(), machine.gpus.present());
    machine.ask_runtime();
    let mut report = Report { gpus, devices: devices(&machine), ..Report::default() };
    for check in CHECKS {
        let (summary, findings) = (check.run)(&machine);
        if summary.is_empty() {
            continue;
        }
        let worst = findings.iter().map(|finding| finding.severity).min();
        let status = worst.map_or("ok", Severity::name);
        report.checks.push(Checked { name: check.topic.id.name(), status, summary });
        report.findings.extend(findings);
    }
    report.findings.extend(machine.tree.as_ref().and_then(verify::unread_in_tree));
    report.findings.extend(verify::unread_on_host(host));
    report.findings.sort_by_key(|finding| finding.severity);
    Ok(report)
}

fn devices(machine: &Machine<'_>) -> Vec<Device> {
    let (variables, usable) = (&machine.variables, machine.gpus.usable());
    if selection::stops_runtime(variables, &usable) {
        return Vec::new();
    }
    let device = |gpu| Device {
        target: selection::effective_target(variables, gpu),
        render: gpu.render.clone(),
    };
    selection::visible(variables, usable).into_iter().map(device).collect()
}
