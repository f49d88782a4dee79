use std::path::PathBuf;

use goblin::elf::header::EM_AMDGPU;
use memchr::memmem;

use super::context::{Attempt, Context};
use crate::model::elf::Arch;
use crate::model::rocm::{FACTS, GpuTarget};
use crate::runner::probe::Failure;
pub use crate::runner::virtual_gpu::topics::COMPILE as TOPIC;
use crate::sys::Result;

/// The probe launches it by this name.
pub const KERNEL: &str = "stage_smoke";
pub const SOURCE: &str = r#"extern "C" __attribute__((global)) void stage_smoke(unsigned *numbers) {
    unsigned thread = __builtin_amdgcn_workitem_id_x();
    numbers[thread] = numbers[thread] * 3 + thread + 1;
}
"#;

/// What the kernel makes of a number.
pub fn expected(number: u32, thread: u32) -> u32 {
    number * 3 + thread + 1
}

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let Some((library, _)) = compiler(context) else {
        context.skip(&TOPIC, "the tree has no hiprtc");
        return Ok(());
    };
    for target in context.targets().iter().filter(|target| target.processor() != GpuTarget::SPIRV) {
        let result = code_object(context, target)?;
        match &result {
            Ok(code) => _ = context.compiled.insert(target.clone(), code.clone()),
            Err(_) => context.uncompiled.push(target.clone()),
        }
        let result = result
            .map(|code| format!("hiprtc and comgr made a code object of {} bytes", code.len()));
        context.conclude(&TOPIC, target, &library, result);
    }
    Ok(())
}

fn compiler(context: &Context<'_>) -> Option<(PathBuf, &'static str)> {
    let mut known = FACTS.smoke.compilers.iter();
    known.find_map(|compiler| Some((context.library(&compiler.library)?, &*compiler.option)))
}

pub fn code_object(context: &mut Context<'_>, target: &GpuTarget) -> Attempt<Vec<u8>> {
    let Some((library, option)) = compiler(context) else {
        return Ok(Err(Failure::new("the tree has no hiprtc")));
    };
    context.write("kernel.hip", SOURCE)?;
    let compiled = context.probe(
        "compile",
        &library,
        &["kernel.hip", &format!("{option}{target}"), "kernel.co"],
    )?;
    Ok(compiled.and_then(|_| check(context.take("kernel.co")?, target)))
}

pub fn check(code: Vec<u8>, target: &GpuTarget) -> Result<Vec<u8>, Failure> {
    let holds = |text: &str| memmem::find(&code, text.as_bytes()).is_some();
    if Arch::of(&code).is_none_or(|arch| arch.machine != EM_AMDGPU) {
        return Err(Failure::new(format!(
            "its result of {} bytes is not a GPU code object",
            code.len()
        )));
    }
    if !holds(&format!("amdhsa--{}", target.processor())) || !holds(&format!("{KERNEL}.kd")) {
        return Err(Failure::new(format!("its code object lacks the kernel for {target}")));
    }
    Ok(code)
}
