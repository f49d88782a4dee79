use std::path::PathBuf;

use goblin::elf::header::EM_AMDGPU;
use memchr::memmem;

use super::bench::{Attempt, Bench, Failure};
use crate::format::report::Topic;
use crate::model::elf::Arch;
use crate::model::rocm::{FACTS, GpuTarget};
use crate::sys::Result;

pub const TOPIC: Topic = Topic {
    name: "compile",
    finds: "a hiprtc and comgr that cannot compile a kernel for `--gpu gfxNNN`",
    why: "This is the path of every kernel compiled at run time, and the first use of comgr, LLVM \
          and the device libraries together. comgr's cache is off, and the result must be a code \
          object for that target with the kernel in it.",
    fix: "check that this release knows the target, then run `stage verify`; \
          AMD_COMGR_REDIRECT_LOGS=stderr shows comgr's side.",
};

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

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let Some((library, _)) = compiler(bench) else {
        bench.skip(&TOPIC, "the tree has no hiprtc");
        return Ok(());
    };
    for target in bench.targets().iter().filter(|target| target.processor() != GpuTarget::SPIRV) {
        let result = code_object(bench, target)?;
        let result = result
            .map(|code| format!("hiprtc and comgr made a code object of {} bytes", code.len()));
        bench.conclude(&TOPIC, target, &library, result);
    }
    Ok(())
}

fn compiler(bench: &Bench<'_>) -> Option<(PathBuf, &'static str)> {
    let mut known = FACTS.smoke.compilers.iter();
    known.find_map(|compiler| Some((bench.library(&compiler.library)?, &*compiler.option)))
}

pub fn code_object(bench: &mut Bench<'_>, target: &GpuTarget) -> Attempt<Vec<u8>> {
    let Some((library, option)) = compiler(bench) else {
        return Ok(Err("the tree has no hiprtc".to_owned().into()));
    };
    bench.write("kernel.hip", SOURCE)?;
    let compiled = bench.probe(
        "compile",
        &library,
        &["kernel.hip", &format!("{option}{target}"), "kernel.co"],
    )?;
    Ok(compiled.and_then(|_| check(bench.take("kernel.co")?, target)))
}

pub fn check(code: Vec<u8>, target: &GpuTarget) -> Result<Vec<u8>, Failure> {
    let holds = |text: &str| memmem::find(&code, text.as_bytes()).is_some();
    if Arch::of(&code).is_none_or(|arch| arch.machine != EM_AMDGPU) {
        return Err(format!("its result of {} bytes is not a GPU code object", code.len()).into());
    }
    if !holds(&format!("amdhsa--{}", target.processor())) || !holds(&format!("{KERNEL}.kd")) {
        return Err(format!("its code object lacks the kernel for {target}").into());
    }
    Ok(code)
}
