use std::path::{Path, PathBuf};

use super::compile;
use super::context::{Context, StepResult};
use super::report::Status;
use super::translate::SPIRV_MAGIC;
use crate::model::environment::variables::{Changes, LOG_FILE};
use crate::model::rocm::GpuTarget;
use crate::model::spirv;
use crate::report::{Finding, Severity, Topic, TopicId};
use crate::runner::probe::Failure;
use crate::sys::Result;
use crate::sys::process::Invocation;

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("spirv"),
    finds: "a comgr that cannot take `amdgcnspirv` to a code object",
    why: "HIP does this on first use of a program built with `--offload-arch=amdgcnspirv`. The \
          tree's clang makes the module. The step is skipped if the tree's files show that \
          its comgr, HIP or clang cannot do SPIR-V; with `--gpu amdgcnspirv` that fails. \
          With no clang at all it is always skipped.",
    fix: "`stage run --dump DIR` keeps the module and comgr's log. clang's translator and comgr's \
          must be of one version.",
};

const COMGR: &str = "libamd_comgr";
const TO_SPIRV: &str = "-x hip --offload-arch=amdgcnspirv --offload-device-only \
                        --no-gpu-bundle-output -nogpuinc -nogpulib -c kernel.hip -o kernel.spv";

struct Route {
    comgr: PathBuf,
    clang: PathBuf,
    actions: &'static [u32],
}

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let asked: Vec<_> = context.targets().into_iter().filter(GpuTarget::is_spirv).collect();
    let route = match route(context) {
        Ok(Some(route)) => route,
        // It may well run SPIR-V that was made elsewhere.
        Ok(None) => {
            context.skip(&TOPIC, "the tree has no clang to make SPIR-V with");
            return Ok(());
        }
        Err(finding) if asked.is_empty() => {
            context.skip(&TOPIC, finding.headline());
            return Ok(());
        }
        Err(finding) => {
            context.step(&TOPIC, GpuTarget::SPIRV, Status::Failed, finding.headline());
            context.report.findings.push(*finding);
            context.uncompiled.extend(asked);
            return Ok(());
        }
    };
    // comgr gives its reasons only to its log.
    let mut logging = Changes::default();
    logging.set(LOG_FILE, "stderr");
    for target in &context.real_targets() {
        let words =
            |code: Vec<u8>| format!("comgr made a code object of {} bytes from SPIR-V", code.len());
        let result = context.with_changes(&logging, |context| code_object(context, &route, target));
        let result = result?.map(words);
        context.conclude(&TOPIC, target, &route.comgr, result);
    }
    Ok(())
}

/// Only reads files. The error says why the tree cannot do SPIR-V. `None` if it has no clang.
fn route(context: &Context<'_>) -> Result<Option<Route>, Box<Finding>> {
    let lack = |file: &Path, why: &str| {
        let help = "stage a comgr that was built with the SPIR-V translator, and its clang";
        Box::new(Finding::new(TOPIC.id, Severity::Error, file, why).help(help))
    };
    let comgr = context.library(COMGR).ok_or_else(|| lack("".as_ref(), "the tree has no comgr"))?;
    let actions = spirv::actions(&context.tree.root.join(&comgr))
        .map_err(|fault| lack(&comgr, &format!("this comgr {fault}")))?;
    let clang = context.harness.tree.clang("clang++");
    match spirv::obstacle(&context.tree) {
        Some(obstacle) => Err(Box::new(obstacle.finding(TOPIC.id))),
        None => Ok(clang.map(|clang| Route { comgr, clang, actions })),
    }
}

fn code_object(
    context: &mut Context<'_>,
    route: &Route,
    target: &GpuTarget,
) -> StepResult<Vec<u8>> {
    context.write("kernel.hip", compile::SOURCE)?;
    let made = context.run(Invocation::new(&route.clang).args(TO_SPIRV.split_whitespace()))?;
    match made.and_then(|_| context.take("kernel.spv")) {
        Ok(module) if module.starts_with(&SPIRV_MAGIC.to_le_bytes()) => {
            context.write("kernel.spv", module)?
        }
        Ok(_) => return Ok(Err(Failure::new("clang made something other than SPIR-V"))),
        Err(mut failure) => {
            failure.cause = format!("clang, making the SPIR-V, {}", failure.cause);
            return Ok(Err(failure));
        }
    }
    let (kind, isa) =
        (spirv::FACTS.comgr.data_kind.to_string(), format!("amdgcn-amd-amdhsa--{target}"));
    let actions: Vec<String> = route.actions.iter().map(u32::to_string).collect();
    let mut words = vec!["kernel.spv", &kind, &isa, "kernel.co"];
    words.extend(actions.iter().map(String::as_str));
    let compiled = context.probe("comgr", &route.comgr, &words)?;
    Ok(compiled.and_then(|_| compile::check(context.take("kernel.co")?, target)))
}
