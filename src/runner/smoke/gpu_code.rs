//! Hands every fat binary of the tree to its runtime, on each virtual GPU.

use std::path::PathBuf;

use super::Status;
use super::context::Context;
use crate::format::report::RuleId;
use crate::runner::probe::Failure;
use crate::runner::virtual_gpu::topics::GPU_CODE;
use crate::sys::Result;
use crate::sys::paths::{self, show};

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let Some(gpus) = context.virtual_gpus.clone() else { return Ok(()) };
    if gpus.devices.is_empty() {
        context.skip(&GPU_CODE, "HIP finds no virtual GPU");
        return Ok(());
    }
    let root = context.tree.root.clone();
    let files: Vec<PathBuf> = context.tree.objects().map(|object| root.join(object.path)).collect();
    let answer = context.hip(gpus.driver, &gpus.hip).try_files(&files, &gpus.devices, |_| true)?;
    let Some(tried) = context.accept(&GPU_CODE, &gpus.hip, answer) else { return Ok(()) };
    if tried.verdicts.is_empty() && tried.unreadable.is_empty() {
        context.skip(&GPU_CODE, "the tree has no fat binary");
    }
    for (file, error) in tried.unreadable {
        let file = paths::relative(&root, &file);
        context.conclude(&GPU_CODE, show(&file), &file, Err(Failure::new(error.message())));
    }
    for verdict in tried.verdicts {
        let file = paths::relative(&root, &verdict.file);
        let subject = format!("{} on {}", show(&file), verdict.device.processor());
        let is_excepted = context.manifest.policy.excepts(RuleId::GpuTarget.name(), &file);
        match verdict.outcome {
            Ok(chosen) => context.step(&GPU_CODE, subject, Status::Passed, chosen.to_string()),
            Err(refusal) if is_excepted => {
                let detail =
                    format!("refused, and the tree has an exception for it: {}", refusal.cause);
                context.step(&GPU_CODE, subject, Status::Skipped, detail);
            }
            Err(refusal) => {
                context.step(
                    &GPU_CODE,
                    subject,
                    Status::Failed,
                    format!("refused: {}", refusal.cause),
                );
                context.report.findings.push(refusal.finding(&file, &show(&file)));
            }
        }
    }
    Ok(())
}
