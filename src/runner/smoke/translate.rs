use std::path::{Path, PathBuf};

use memchr::memmem;

use super::compile::KERNEL;
use super::context::{Context, StepResult};
use crate::model::rocm::FACTS;
use crate::report::{Topic, TopicId};
use crate::runner::probe::Failure;
use crate::sys::Result;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("translate"),
    finds: "a SPIR-V translator that cannot take a module to LLVM bitcode and back",
    why: "clang starts it to compile for `amdgcnspirv`, and so do some builds of comgr. \
          The step is skipped if the tree has no translator and its stack installed none.",
    fix: "run `stage verify`; the translator must be executable and built against the tree's LLVM.",
};

pub const SPIRV_MAGIC: u32 = 0x0723_0203;

pub fn run(context: &mut Context<'_>) -> Result<()> {
    match translator(context) {
        Some(program) => {
            let result = round_trip(context, &context.tree.root.join(&program))?;
            context.conclude(&TOPIC, show(&program), &program, result);
        }
        None => context.skip(&TOPIC, "the tree has no SPIR-V translator"),
    }
    Ok(())
}

/// One that the stack installed counts even if it is gone. Distributions add `-19` to the name.
fn translator(context: &Context<'_>) -> Option<PathBuf> {
    let listed = context.manifest.files.iter().map(|entry| entry.path.as_path());
    let mut programs: Vec<&Path> =
        context.tree.entries().map(|(path, _)| path).chain(listed).collect();
    programs.retain(|path| paths::parent(path).ends_with("bin"));
    let is_named = |path: &Path, name: &str| {
        let version = paths::name(path).strip_prefix(name);
        version.is_some_and(|rest| rest.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()))
    };
    let mut names = FACTS.places.translator.iter();
    names.find_map(|name| programs.iter().find(|path| is_named(path, name))).map(Into::into)
}

fn round_trip(context: &mut Context<'_>, program: &Path) -> StepResult<String> {
    context.write("module.spv", module())?;
    for words in ["-r module.spv -o module.bc", "module.bc -o back.spv"] {
        if let Err(failure) = context.run(Invocation::new(program).args(words.split(' ')))? {
            return Ok(Err(failure));
        }
    }
    Ok(context.take("module.bc").and_then(|bitcode| {
        let back = context.take("back.spv")?;
        let is_whole = bitcode.starts_with(b"BC\xc0\xde")
            && back.starts_with(&SPIRV_MAGIC.to_le_bytes())
            && memmem::find(&back, KERNEL.as_bytes()).is_some();
        match is_whole {
            true => Ok("SPIR-V to bitcode and back".into()),
            false => Err(Failure::new("the kernel did not survive the round trip")),
        }
    }))
}

/// A SPIR-V 1.0 module with one empty kernel.
fn module() -> Vec<u8> {
    let (void, signature, function, label, bound) = (1, 2, 3, 4, 5);
    let mut name = KERNEL.as_bytes().to_vec();
    name.resize((name.len() + 1).next_multiple_of(4), 0);
    let name = name.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let instructions: [(u32, Vec<u32>); 10] = [
        (17, vec![4]),                                         // OpCapability Addresses
        (17, vec![6]),                                         // OpCapability Kernel
        (14, vec![2, 2]),                                      // OpMemoryModel Physical64 OpenCL
        (15, [6, function].into_iter().chain(name).collect()), // OpEntryPoint Kernel
        (19, vec![void]),                                      // OpTypeVoid
        (33, vec![signature, void]),                           // OpTypeFunction
        (54, vec![void, function, 0, signature]),              // OpFunction
        (248, vec![label]),                                    // OpLabel
        (253, vec![]),                                         // OpReturn
        (56, vec![]),                                          // OpFunctionEnd
    ];
    let mut words = vec![SPIRV_MAGIC, 0x0001_0000, 0, bound, 0];
    for (opcode, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | opcode);
        words.extend(operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
