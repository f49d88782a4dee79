use std::path::{Path, PathBuf};

use super::compile;
use super::context::{Attempt, Context};
use super::translate::SPIRV_MAGIC;
use crate::format::report::Topic;
use crate::model::elf::{Image, Soname};
use crate::model::environment::variables::{Changes, LOG_FILE};
use crate::model::rocm::{self, FACTS, GpuTarget};
use crate::runner::probe::Failure;
use crate::sys::Result;
use crate::sys::process::Invocation;

pub const TOPIC: Topic = Topic {
    name: "spirv",
    finds: "a comgr that cannot take `amdgcnspirv` to a code object",
    why: "HIP does this on first use of a program built with `--offload-arch=amdgcnspirv`. The \
          tree's clang makes the module. The step is skipped for a comgr before version 3 or \
          without SPIR-V, and for a tree with no clang; with `--gpu amdgcnspirv` those fail.",
    fix: "build comgr with the translator, and both from the same LLVM as clang.",
};

const COMGR: &str = "libamd_comgr";
/// comgr 3 renumbered its actions.
const FIRST_MAJOR: u32 = 3;
const TO_SPIRV: &str = "-x hip --offload-arch=amdgcnspirv --offload-device-only \
                        --no-gpu-bundle-output -nogpuinc -nogpulib -c kernel.hip -o kernel.spv";

struct Route {
    comgr: PathBuf,
    clang: PathBuf,
    actions: &'static [u32],
}

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let (asked, mut targets): (Vec<_>, Vec<_>) =
        context.targets().into_iter().partition(|target| target.processor() == GpuTarget::SPIRV);
    if targets.is_empty() {
        targets.push(FACTS.smoke.default_gpu.clone());
    }
    let cannot = |context: &mut Context<'_>, why: &str| match asked.is_empty() {
        true => context.skip(&TOPIC, why),
        false => {
            let comgr = context.library(COMGR).unwrap_or_default();
            context.conclude(&TOPIC, GpuTarget::SPIRV, &comgr, Err(Failure::new(why)));
        }
    };
    let route = match route(context) {
        Ok(route) => route,
        Err(why) => {
            cannot(context, why);
            return Ok(());
        }
    };
    // comgr gives its reasons only to its log.
    let mut logging = Changes::default();
    logging.set(LOG_FILE, "stderr");
    for target in &targets {
        let words =
            |code: Vec<u8>| format!("comgr made a code object of {} bytes from SPIR-V", code.len());
        let result = context.with_changes(&logging, |context| code_object(context, &route, target));
        let result = result?.map(words);
        context.conclude(&TOPIC, target, &route.comgr, result);
    }
    Ok(())
}

fn route(context: &Context<'_>) -> Result<Route, &'static str> {
    let comgr = context.library(COMGR).ok_or("the tree has no comgr")?;
    let major = Soname::of_file(&comgr).major().and_then(|digits| digits.parse::<u32>().ok());
    let has = |text: &str| holds(&context.tree.root.join(&comgr), text);
    let mut routes =
        FACTS.smoke.spirv_routes.iter().filter(|_| major.is_none_or(|own| own >= FIRST_MAJOR));
    let route = routes.find(|route| has(&route.name)).ok_or("this comgr does not take SPIR-V")?;
    if rocm::comgr_lacks_spirv(&context.tree.root.join(&comgr)) {
        return Err("this comgr was built without SPIR-V");
    }
    let clang =
        context.harness.tree.clang("clang++").ok_or("the tree has no clang to make SPIR-V with")?;
    Ok(Route { comgr, clang, actions: &route.actions })
}

fn holds(library: &Path, text: &str) -> bool {
    Image::open(library)
        .and_then(|image| image.constants_from(text))
        .is_ok_and(|found| !found.is_empty())
}

fn code_object(context: &mut Context<'_>, route: &Route, target: &GpuTarget) -> Attempt<Vec<u8>> {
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
        (FACTS.smoke.spirv_data_kind.to_string(), format!("amdgcn-amd-amdhsa--{target}"));
    let actions: Vec<String> = route.actions.iter().map(u32::to_string).collect();
    let mut words = vec!["kernel.spv", &kind, &isa, "kernel.co"];
    words.extend(actions.iter().map(String::as_str));
    let compiled = context.probe("comgr", &route.comgr, &words)?;
    Ok(compiled.and_then(|_| compile::check(context.take("kernel.co")?, target)))
}
