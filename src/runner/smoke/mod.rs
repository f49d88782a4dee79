//! The smoke test: loads the tree's libraries and calls them, each job in a child process.

mod build;
mod compile;
mod context;
mod devices;
mod gpu_code;
mod launch;
mod load;
mod origins;
mod spirv;
mod translate;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::report::{Finding, Topic};
use crate::runner::virtual_gpu::{Driver, NOT_EXECUTED, VirtualGpu, topics};
use crate::sys::Result;
use context::Context;

pub struct Options {
    pub store: Option<PathBuf>,
    /// The targets to compile for. Empty means the virtual GPUs, the tree's own list, or else the
    /// default target.
    pub gpus: Vec<GpuTarget>,
    /// Empty means this machine's real GPUs.
    pub virtual_gpus: Vec<VirtualGpu>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub virtual_gpus: Vec<GpuTarget>,
    /// On virtual GPUs, says that kernels were not executed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<&'static str>,
}

type Job = fn(&mut Context<'_>) -> Result<()>;

/// In order: the last checks what the others loaded.
const JOBS: [(Topic, Job); 8] = [
    (load::TOPIC, load::run),
    (compile::TOPIC, compile::run),
    (translate::TOPIC, translate::run),
    (spirv::TOPIC, spirv::run),
    (build::TOPIC, build::run),
    (topics::GPU_CODE, gpu_code::run),
    (launch::TOPIC, launch::run),
    (origins::TOPIC, origins::run),
];

pub fn topics() -> Vec<Topic> {
    [topics::DEVICES].into_iter().chain(JOBS.iter().map(|(topic, _)| *topic)).collect()
}

pub fn smoke(prefix: &Path, options: &Options) -> Result<Report> {
    let host = Host::new(None)?;
    let driver;
    let mut context = Context::new(prefix, &host, options)?;
    if !options.virtual_gpus.is_empty() {
        driver = Driver::new(&options.virtual_gpus, &context.harness.home)?;
        context.report.virtual_gpus =
            options.virtual_gpus.iter().map(|gpu| gpu.target().clone()).collect();
        context.report.caveat = Some(NOT_EXECUTED);
        devices::run(&mut context, &driver)?;
    }
    JOBS.iter().try_for_each(|(_, job)| job(&mut context))?;
    context.report.findings.sort_by_key(|finding| finding.severity);
    Ok(context.report)
}
