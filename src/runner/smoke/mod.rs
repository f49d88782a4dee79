//! The smoke test: loads the tree's libraries and calls them, each job in a child process.
//!
//! `stage` never loads ROCm itself. A small C program, the probe, does that under the watch of `run`,
//! so a crash or a hang is a failed step. Each step is one file with its `TOPIC` and its `run`, and
//! one line in `STEPS`. The steps share a `Context`, in which later ones find what earlier ones
//! compiled and loaded. A step that the tree or the machine gives no way to try is reported as skipped.

mod build;
mod compile;
mod context;
mod devices;
mod gpu_code;
mod headers;
mod launch;
mod load;
mod options;
mod origins;
mod packages;
mod report;
mod spirv;
mod translate;

use std::path::Path;

use crate::inspect::verify;
use crate::model::host::Host;
use crate::report::Topic;
use crate::runner::virtual_gpu::{Driver, NOT_EXECUTED, topics};
use crate::sys::Result;
use context::Context;
pub use options::Options;
pub use report::{Report, Status, Step};

type RunStep = fn(&mut Context<'_>) -> Result<()>;

/// In order: the last checks what the others loaded.
const STEPS: &[(Topic, RunStep)] = &[
    (load::TOPIC, load::run),
    (compile::TOPIC, compile::run),
    (translate::TOPIC, translate::run),
    (spirv::TOPIC, spirv::run),
    (build::TOPIC, build::run),
    (headers::TOPIC, headers::run),
    (packages::TOPIC, packages::run),
    (topics::GPU_CODE, gpu_code::run),
    (launch::TOPIC, launch::run),
    (origins::TOPIC, origins::run),
];

pub fn topics() -> Vec<Topic> {
    [topics::DEVICES].into_iter().chain(STEPS.iter().map(|(topic, _)| *topic)).collect()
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
    STEPS.iter().try_for_each(|(_, run)| run(&mut context))?;
    context.report.findings.extend(verify::unread_in_tree(&context.tree));
    context.report.findings.sort_by_key(|finding| finding.severity);
    Ok(context.report)
}
