//! Builds a small HIP program with each compiler driver of the tree.

use std::path::{Path, PathBuf};

use super::context::{Context, StepResult};
use super::report::Status;
use crate::model::rocm::{self, GpuTarget};
use crate::report::{Finding, Severity, Topic, TopicId};
use crate::runner::probe::Failure;
use crate::runner::virtual_gpu::{self, Answer};
use crate::sys::Result;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("build"),
    finds: "a hipcc, amdclang++ or clang++ of the tree that cannot build a HIP program",
    why: "A build needs the compiler's own headers, HIP's headers, the device libraries, lld, the \
          offload bundler and libamdhip64 to fit together. Only a tree with a compiler and HIP's \
          headers has this step. On a virtual GPU the runtime must also take the program's code. \
          A machine without C++ headers cannot build anything, and gets a warning instead.",
    fix: "run `stage verify`, then repeat the build with `stage run PREFIX -- hipcc -v ...`.",
};

const PROGRAM: &str = r#"#include <hip/hip_runtime.h>

__global__ void root(float *numbers) { numbers[threadIdx.x] = sqrtf(numbers[threadIdx.x]); }

int main() {
    root<<<1, 1>>>(nullptr);
    return hipDeviceSynchronize();
}
"#;

/// The preprocessor leaves the word only if the host's C++ headers are missing.
const HEADER_TEST: &str = "#if !__has_include(<cmath>)\nstage_finds_no_headers\n#endif\n";

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let drivers = drivers(context);
    if drivers.is_empty() || rocm::headers(&context.tree).is_none() {
        return Ok(());
    }
    // The host's linker and interpreters run too, and their libraries are not the tree's business.
    std::mem::swap(&mut context.observed, &mut context.observed_in_builds);
    let result = build_with_each(context, &drivers);
    std::mem::swap(&mut context.observed, &mut context.observed_in_builds);
    result
}

/// Relative to the tree.
fn drivers(context: &Context<'_>) -> Vec<PathBuf> {
    let find = |name: &String| {
        let in_bin = Some(Path::new("bin").join(name)).filter(|path| context.tree.has(path));
        let beside_clang = || context.harness.tree.clang(name);
        in_bin.or_else(|| Some(paths::relative(&context.harness.tree.root, &beside_clang()?)))
    };
    virtual_gpu::FACTS.compiler_drivers.iter().filter_map(find).collect()
}

fn build_with_each(context: &mut Context<'_>, drivers: &[PathBuf]) -> Result<()> {
    if lacks_cxx_headers(context)? {
        context.skip(&TOPIC, "this machine has no C++ headers");
        let headline = "no HIP program can be built here: the tree's clang finds no <cmath>";
        let finding = Finding::new(TOPIC.id, Severity::Warning, &drivers[0], headline)
            .help("install g++; `stage doctor PREFIX` names the package");
        context.report.findings.push(finding);
        return Ok(());
    }
    context.write("program.hip", PROGRAM)?;
    // One target is enough to try the toolchain, and each costs a second or more.
    let targets = context.targets();
    let target = targets.iter().find(|target| !target.is_spirv()).unwrap_or(&targets[0]);
    if target.is_spirv() && context.uncompiled.contains(target) {
        context.skip(&TOPIC, format!("the tree cannot do {target}"));
        return Ok(());
    }
    for driver in drivers {
        match build(context, driver, target)? {
            Ok(()) => offer(context, driver, target)?,
            Err(mut failure) => {
                failure.output.insert_str(0, &lacking_resources(context, driver));
                context.conclude(&TOPIC, show(driver), driver, Err(failure));
            }
        }
        _ = context.take("program");
    }
    Ok(())
}

/// hipcc looks for clang's files from the folder of clang's link, and never says where that was.
fn lacking_resources(context: &Context<'_>, driver: &Path) -> String {
    let (tree, link) = (&context.tree, driver.with_file_name("clang"));
    let folder = paths::parent(paths::parent(driver)).join("lib/clang");
    match driver.ends_with("hipcc") && tree.has(&link) && !tree.has(&folder) {
        true => format!("the tree has {}, but no {} to go with it\n", show(&link), show(&folder)),
        false => String::new(),
    }
}

fn lacks_cxx_headers(context: &mut Context<'_>) -> Result<bool> {
    let Some(clang) = context.harness.tree.clang("clang++") else { return Ok(false) };
    context.write("headers.cpp", HEADER_TEST)?;
    let output = context.run(Invocation::new(clang).args(["-E", "-P", "headers.cpp"]))?;
    Ok(output.is_ok_and(|text| text.lines().any(|line| line == "stage_finds_no_headers")))
}

fn build(context: &mut Context<'_>, driver: &Path, target: &GpuTarget) -> StepResult<()> {
    let command =
        Invocation::new(context.tree.root.join(driver)).arg(format!("--offload-arch={target}"));
    let built = context.run(command.args(["program.hip", "-lamdhip64", "-o", "program"]))?;
    Ok(built.and_then(|_| match context.scratch.join("program").exists() {
        true => Ok(()),
        false => Err(Failure::new("it reported success and wrote no program")),
    }))
}

/// Concludes the step of a driver whose build succeeded.
fn offer(context: &mut Context<'_>, driver: &Path, target: &GpuTarget) -> Result<()> {
    let mut detail = format!("built a HIP program for {target}");
    if let Some(gpus) = context.virtual_gpus.clone() {
        let is_for = |device: &GpuTarget| device.runs(&target.to_string());
        let hip = context.hip(gpus.driver, &gpus.hip);
        let answer = hip.try_files(&[context.scratch.join("program")], &gpus.devices, is_for)?;
        // Any other answer is also that of the `launch` step, which reports it.
        let verdict =
            if let Answer::Given(mut tried) = answer { tried.verdicts.pop() } else { None };
        match verdict.map(|verdict| verdict.outcome) {
            Some(Ok(_)) => detail += ", and the runtime takes its code",
            Some(Err(refusal)) => {
                let name = format!("a program built by {}", show(driver));
                let cause = format!("refused: {}", refusal.cause);
                context.step(&TOPIC, show(driver), Status::Failed, cause);
                context.report.findings.push(refusal.finding(driver, &name));
                return Ok(());
            }
            None => {}
        }
    }
    context.conclude(&TOPIC, show(driver), driver, Ok(detail));
    Ok(())
}
