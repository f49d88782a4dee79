use std::path::Path;

use super::compile;
use super::context::{Context, StepResult, VirtualGpus};
use super::report::Status;
use crate::format::prose::plural;
use crate::model::rocm::gpus::Gpus;
use crate::model::rocm::{GpuTarget, selection};
use crate::report::{Topic, TopicId};
use crate::runner::probe::Failure;
use crate::sys::{Result, environment};

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("launch"),
    finds: "a GPU on which a kernel does not run, or returns wrong numbers",
    why: "A kernel that never ran also exits 0, so the numbers are checked, on every GPU that HIP \
          sees. With no GPU the step is skipped, never passed. It fails instead under \
          `--require-gpu`, or if the driver offers a GPU that HIP does not find. On a virtual GPU \
          kernels are not executed, and the kernel has only to reach the queue.",
    fix: "run `stage doctor PREFIX --require-gpu`; AMD_LOG_LEVEL=3 makes HIP say more.",
};

const THREADS: u32 = 64;

pub fn run(context: &mut Context<'_>) -> Result<()> {
    if let Some(gpus) = context.virtual_gpus.clone() {
        return on_virtual_gpus(context, &gpus);
    }
    let hip = context.library("libamdhip64");
    let devices = match &hip {
        Some(hip) => context.probe("devices", hip, &[])?,
        None => Ok(Vec::new()),
    };
    let gpus = Gpus::of(context.host, None);
    let offered = selection::visible(&environment::all(), gpus.usable()).len();
    let is_expected = context.options.require_gpu || (offered > 0 && hip.is_some());
    let absence = if hip.is_some() { "HIP finds no GPU" } else { "the tree has no HIP runtime" };
    let hip = hip.unwrap_or_default();
    match devices {
        Ok(targets) if !targets.is_empty() => launch_on_each(context, &hip, &targets)?,
        Ok(_) if is_expected => {
            let cause = format!("{absence}, and the driver offers {}", plural(offered, "GPU"));
            context.conclude(&TOPIC, "", &hip, Err(Failure::new(cause)));
        }
        Ok(_) => context.skip(&TOPIC, absence),
        Err(failure) => context.conclude(&TOPIC, "", &hip, Err(failure)),
    }
    Ok(())
}

fn launch_on_each(context: &mut Context<'_>, hip: &Path, targets: &[String]) -> Result<()> {
    for (device, name) in targets.iter().enumerate() {
        let launched = match name.parse() {
            Ok(target) => launch(context, hip, device, &target)?,
            Err(cause) => Err(Failure::new(cause)),
        };
        let result = launched.and_then(|returned| compare(&numbers(), &returned));
        context.conclude(&TOPIC, format!("GPU {device} ({name})"), hip, result);
    }
    Ok(())
}

fn on_virtual_gpus(context: &mut Context<'_>, gpus: &VirtualGpus<'_>) -> Result<()> {
    if gpus.devices.is_empty() {
        context.skip(&TOPIC, "HIP finds no virtual GPU");
    }
    for (device, target) in gpus.devices.iter().enumerate() {
        if gpus.devices[..device].contains(target) {
            continue;
        }
        let subject = format!("virtual GPU {device} ({target})");
        if context.uncompiled.iter().any(|other| other.processor() == target.processor()) {
            context.step(&TOPIC, subject, Status::Skipped, "no kernel could be compiled for it");
            continue;
        }
        let attachment = gpus.driver.attach(&context.harness.variables())?;
        let launched = context.with_changes(&attachment.changes, |context| {
            launch(context, &gpus.hip, device, target)
        })?;
        let journal = attachment.journal()?;
        if let Some(request) = journal.unknown_request {
            context.step(&TOPIC, subject, Status::Skipped, request.to_string());
            continue;
        }
        let result = launched.and_then(|_| match journal.kernels.contains(compile::KERNEL) {
            true => Ok("a kernel reached the queue, and was not executed".into()),
            false => Err(Failure::new("every call succeeded, and no kernel reached the queue")),
        });
        context.conclude(&TOPIC, subject, &gpus.hip, result);
    }
    Ok(())
}

/// What is sent to the kernel.
fn numbers() -> Vec<u32> {
    (0..THREADS).map(|thread| 1000 + 7 * thread).collect()
}

/// Returns the bytes that came back from the GPU.
fn launch(
    context: &mut Context<'_>,
    hip: &Path,
    device: usize,
    target: &GpuTarget,
) -> StepResult<Vec<u8>> {
    let made = context.compiled.iter().find(|(made_for, _)| {
        made_for.processor() == target.processor() && target.runs(&made_for.to_string())
    });
    let code = match made {
        Some((_, code)) => code.clone(),
        None => match compile::code_object(context, target)? {
            Ok(code) => context.compiled.entry(target.clone()).or_insert(code).clone(),
            Err(failure) => return Ok(Err(failure)),
        },
    };
    context.write("kernel.co", code)?;
    context.write("sent", numbers().into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>())?;
    let ran =
        context.probe("launch", hip, &[&device.to_string(), "kernel.co", "sent", "numbers"])?;
    Ok(ran.and_then(|_| context.take("numbers")))
}

fn compare(sent: &[u32], returned: &[u8]) -> Result<String, Failure> {
    let returned: Vec<u32> =
        returned.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let expected: Vec<u32> =
        sent.iter().zip(0..).map(|(number, thread)| compile::expected(*number, thread)).collect();
    if returned == sent {
        return Err(Failure::new("every call succeeded, and the kernel never ran"));
    }
    match (0..expected.len()).find(|at| returned.get(*at) != Some(&expected[*at])) {
        None => Ok(format!("a kernel returned the right {THREADS} numbers")),
        Some(at) => {
            let found = returned.get(at).map_or("nothing".into(), u32::to_string);
            Err(Failure::new(format!("thread {at} returned {found} instead of {}", expected[at])))
        }
    }
}
