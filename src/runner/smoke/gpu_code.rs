//! Hands every fat binary of the tree to its runtime, on each virtual GPU.

use std::path::{Path, PathBuf};

use super::context::{Context, VirtualGpus};
use super::report::Status;
use crate::model::gpu_code::{self, Entry, Holder, Kind, Scope, Survey};
use crate::model::rocm::GpuTarget;
use crate::report::RuleId;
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
    let survey = Survey::of(&context.tree, Scope::Everything);
    if survey.holders.is_empty() && survey.unread.is_empty() {
        context.skip(&GPU_CODE, "the tree has no fat binary");
    }
    for (file, error) in &survey.unread {
        match error {
            gpu_code::Error::Unsupported(why) => {
                context.step(&GPU_CODE, show(file), Status::Skipped, why)
            }
            _ => {
                context.conclude(&GPU_CODE, show(file), file, Err(Failure::new(error.to_string())))
            }
        }
    }
    for holder in survey.holders.iter().filter(|holder| matches!(holder.kind, Kind::Kpack(_))) {
        let why = "its code is in kpack archives, which only its own launches load";
        context.step(&GPU_CODE, show(&holder.path), Status::Skipped, why);
    }
    for (index, device) in gpus.devices.iter().enumerate() {
        if !gpus.devices[..index].contains(device) {
            let holders = survey
                .holders
                .iter()
                .filter(|own| !survey.has_counterpart(&context.tree, own, device));
            let files = holders.filter_map(|holder| file_to_try(holder, device));
            let files: Vec<PathBuf> = files.map(|file| context.tree.root.join(file)).collect();
            try_on(context, &gpus, device, &files)?;
        }
    }
    Ok(())
}

/// Of loose kernels, one that fits stands for the rest: a math library has hundreds of megabytes.
fn file_to_try<'a>(holder: &'a Holder, device: &GpuTarget) -> Option<&'a Path> {
    let is_fitting_code = |entry: &&Entry| entry.version.is_some() && device.runs(&entry.target);
    match holder.kind {
        Kind::FatBinary => Some(&holder.path),
        Kind::Kernels(_) | Kind::Alternatives => {
            holder.entries().filter(is_fitting_code).min_by_key(|entry| entry.size)?.file.as_deref()
        }
        _ => None,
    }
}

fn try_on(
    context: &mut Context<'_>,
    gpus: &VirtualGpus<'_>,
    device: &GpuTarget,
    files: &[PathBuf],
) -> Result<()> {
    let root = context.tree.root.clone();
    let hip = context.hip(gpus.driver, &gpus.hip);
    let answer = hip.try_files(files, &gpus.devices, |other| other == device)?;
    let Some(tried) = context.accept(&GPU_CODE, &gpus.hip, answer) else { return Ok(()) };
    for (file, error) in tried.unreadable {
        let file = paths::relative(&root, &file);
        context.conclude(&GPU_CODE, show(&file), &file, Err(Failure::new(error.message())));
    }
    for verdict in tried.verdicts {
        let file = paths::relative(&root, &verdict.file);
        let subject = format!("{} on {}", show(&file), verdict.device.processor());
        let is_excepted = context.manifest.policy.has_exception(RuleId::GpuTarget, &file);
        match verdict.outcome {
            Ok(chosen) => context.step(&GPU_CODE, subject, Status::Passed, chosen.to_string()),
            Err(refusal) if is_excepted => {
                let detail =
                    format!("refused, and the tree has an exception for it: {}", refusal.cause);
                context.step(&GPU_CODE, subject, Status::Skipped, detail);
            }
            Err(refusal) => {
                let detail = format!("refused: {}", refusal.cause);
                context.step(&GPU_CODE, subject, Status::Failed, detail);
                context.report.findings.push(refusal.finding(&file, &show(&file)));
            }
        }
    }
    Ok(())
}
