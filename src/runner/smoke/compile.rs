use std::path::PathBuf;

use memchr::memmem;

use super::context::{Context, StepResult};
use crate::model::gpu_code::code_object::Header;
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
    for target in context.targets().iter().filter(|target| !target.is_spirv()) {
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

pub fn code_object(context: &mut Context<'_>, target: &GpuTarget) -> StepResult<Vec<u8>> {
    let Some((library, option)) = compiler(context) else {
        return Ok(Err(Failure::new("the tree has no hiprtc")));
    };
    context.write("kernel.hip", SOURCE)?;
    let option = format!("{option}{target}");
    let compiled = context.probe("compile", &library, &["kernel.hip", &option, "kernel.co"])?;
    Ok(compiled.and_then(|_| check(context.take("kernel.co")?, target)))
}

pub fn check(code: Vec<u8>, target: &GpuTarget) -> Result<Vec<u8>, Failure> {
    let Some(header) = Header::parse(&code) else {
        let size = code.len();
        return Err(Failure::new(format!("its result of {size} bytes is not a GPU code object")));
    };
    // A processor that is newer than stage has no name here, and is taken for the one asked for.
    if let Some(made_for) =
        header.target.filter(|own| own.split(':').next() != Some(target.processor()))
    {
        return Err(Failure::new(format!("its code object is for {made_for}, not for {target}")));
    }
    if memmem::find(&code, format!("{KERNEL}.kd").as_bytes()).is_none() {
        return Err(Failure::new(format!("its code object lacks the kernel for {target}")));
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::gpu_code::testing::code_object;

    #[test]
    fn the_target_comes_from_the_flags_however_llvm_spells_the_triple() {
        let checked = |flags, text: &str| {
            let code = [code_object(flags, 6, 64), text.into()].concat();
            check(code, &"gfx90a:xnack-".parse().unwrap())
                .map(drop)
                .map_err(|failure| failure.cause)
        };
        assert_eq!(checked(0x63f, "amdgcn-amd-amdhsa-unknown-gfx90a stage_smoke.kd"), Ok(()));
        let other = checked(0x36, "amdgcn-amd-amdhsa--gfx90a stage_smoke.kd");
        assert_eq!(other.unwrap_err(), "its code object is for gfx1030, not for gfx90a:xnack-");
        assert!(checked(0x63f, "").unwrap_err().contains("lacks the kernel"));
    }
}
