use std::collections::BTreeMap;
use std::path::Path;

use super::bench::{Attempt, Bench, Failure};
use super::compile;
use crate::format::report::{Topic, plural};
use crate::model::rocm::gpus::Gpus;
use crate::model::rocm::{GpuTarget, selection};
use crate::sys::{Result, environment};

pub const TOPIC: Topic = Topic {
    name: "launch",
    finds: "a GPU on which a kernel does not run, or returns wrong numbers",
    why: "A kernel that never ran also exits 0, so the numbers are checked, on every GPU that HIP \
          sees. With no GPU the step is skipped, never passed. It fails instead under \
          `--require-gpu`, or if the driver offers a GPU that HIP does not find.",
    fix: "run `stage doctor PREFIX --require-gpu`; AMD_LOG_LEVEL=3 makes HIP say more.",
};

const THREADS: u32 = 64;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let hip = bench.library("libamdhip64");
    let devices = match &hip {
        Some(hip) => bench.probe("devices", hip, &[])?,
        None => Ok(Vec::new()),
    };
    let gpus = Gpus::of(bench.host, None);
    let offered = selection::visible(&environment::all(), gpus.usable()).len();
    let is_expected = bench.options.require_gpu || (offered > 0 && hip.is_some());
    let absence = if hip.is_some() { "HIP finds no GPU" } else { "the tree has no HIP runtime" };
    let hip = hip.unwrap_or_default();
    match devices {
        Ok(targets) if !targets.is_empty() => launch_on_each(bench, &hip, &targets)?,
        Ok(_) if is_expected => {
            let cause = format!("{absence}, and the driver offers {}", plural(offered, "GPU"));
            bench.conclude(&TOPIC, "", &hip, Err(cause.into()));
        }
        Ok(_) => bench.skip(&TOPIC, absence),
        Err(failure) => bench.conclude(&TOPIC, "", &hip, Err(failure)),
    }
    Ok(())
}

fn launch_on_each(bench: &mut Bench<'_>, hip: &Path, targets: &[String]) -> Result<()> {
    let mut compiled = BTreeMap::new();
    for (device, target) in targets.iter().enumerate() {
        if !compiled.contains_key(target) {
            let code = match target.parse::<GpuTarget>() {
                Ok(target) => compile::code_object(bench, &target)?,
                Err(cause) => Err(cause.into()),
            };
            compiled.insert(target, code);
        }
        let result = match &compiled[target] {
            Ok(code) => launch(bench, hip, device, code)?,
            Err(failure) => Err(failure.clone()),
        };
        bench.conclude(&TOPIC, format!("GPU {device} ({target})"), hip, result);
    }
    Ok(())
}

fn launch(bench: &mut Bench<'_>, hip: &Path, device: usize, code: &[u8]) -> Attempt<String> {
    let sent: Vec<u32> = (0..THREADS).map(|thread| 1000 + 7 * thread).collect();
    bench.write("kernel.co", code)?;
    bench.write("sent", sent.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>())?;
    let ran = bench.probe("launch", hip, &[&device.to_string(), "kernel.co", "sent", "numbers"])?;
    Ok(ran.and_then(|_| compare(&sent, &bench.take("numbers")?)))
}

fn compare(sent: &[u32], returned: &[u8]) -> Result<String, Failure> {
    let returned: Vec<u32> =
        returned.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let expected: Vec<u32> =
        sent.iter().zip(0..).map(|(number, thread)| compile::expected(*number, thread)).collect();
    if returned == sent {
        return Err("every call succeeded, and the kernel never ran".to_owned().into());
    }
    match (0..expected.len()).find(|at| returned.get(*at) != Some(&expected[*at])) {
        None => Ok(format!("a kernel returned the right {THREADS} numbers")),
        Some(at) => {
            let found = returned.get(at).map_or("nothing".into(), u32::to_string);
            Err(format!("thread {at} returned {found} instead of {}", expected[at]).into())
        }
    }
}
