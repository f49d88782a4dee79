//! The smoke test: the tree's libraries put to work, each job in a child process.

mod bench;
mod compile;
mod launch;
mod load;
mod origins;
mod spirv;
mod translate;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::format::report::{Finding, Topic};
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::sys::Result;
use bench::Bench;

pub struct Options {
    pub store: Option<PathBuf>,
    /// Empty means the tree's own list, or else the default target.
    pub gpus: Vec<GpuTarget>,
    pub require_gpu: bool,
    /// For each child.
    pub limit: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub name: &'static str,
    pub subject: String,
    pub status: Status,
    pub detail: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub steps: Vec<Step>,
}

type Job = fn(&mut Bench<'_>) -> Result<()>;

/// In order: the last judges what the others loaded.
const JOBS: [(Topic, Job); 6] = [
    (load::TOPIC, load::run),
    (compile::TOPIC, compile::run),
    (translate::TOPIC, translate::run),
    (spirv::TOPIC, spirv::run),
    (launch::TOPIC, launch::run),
    (origins::TOPIC, origins::run),
];

pub fn topics() -> Vec<Topic> {
    JOBS.iter().map(|(topic, _)| *topic).collect()
}

pub fn smoke(prefix: &Path, options: &Options) -> Result<Report> {
    let host = Host::new(None)?;
    let mut bench = Bench::new(prefix, &host, options)?;
    JOBS.iter().try_for_each(|(_, job)| job(&mut bench))?;
    bench.report.findings.sort_by_key(|finding| finding.severity);
    Ok(bench.report)
}
