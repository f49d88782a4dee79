//! The first step on virtual GPUs: does the tree's HIP start, and does it know each of them?

use std::path::Path;

use super::context::{Context, VirtualGpus};
use super::report::Status;
use crate::runner::probe::Failure;
use crate::runner::virtual_gpu::Driver;
use crate::runner::virtual_gpu::topics::DEVICES;
use crate::sys::Result;

pub fn run<'a>(context: &mut Context<'a>, driver: &'a Driver) -> Result<()> {
    let mut gpus = VirtualGpus { driver, hip: Default::default(), devices: Vec::new() };
    match context.library("libamdhip64") {
        None => {
            let failure = Failure::new("the tree has no HIP runtime");
            context.conclude(&DEVICES, "", Path::new(""), Err(failure));
        }
        Some(hip) => {
            let answer = context.hip(driver, &hip).list_all_devices()?;
            if let Some(listed) = context.accept(&DEVICES, &hip, answer) {
                for (index, device) in listed.devices.iter().enumerate() {
                    let subject = format!("virtual GPU {index}");
                    let detail = format!("HIP finds a {device}");
                    context.step(&DEVICES, subject, Status::Passed, detail);
                }
                for gpu in &listed.unknown {
                    context.step(&DEVICES, gpu, Status::Failed, "the runtime does not know it");
                }
                context.report.findings.extend(listed.findings(&hip));
                gpus.devices = listed.devices;
            }
            gpus.hip = hip;
        }
    }
    context.virtual_gpus = Some(gpus);
    Ok(())
}
