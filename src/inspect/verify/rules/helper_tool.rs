use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::model::rocm::{self, FACTS, GpuTarget, Helper};
use crate::model::spirv;
use crate::sys::files;
use crate::sys::follow::Dead;

const ID: RuleId = RuleId::HelperTool;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a program that ROCm starts, `bin/amd-llvm-spirv`, missing or not executable",
        why: "Some builds of comgr start the SPIR-V translator from `../bin`, relative to their \
              own file. Without it a SPIR-V kernel never runs, and the program still exits 0. \
              Other builds translate in their own process, or not at all. Beside those, only \
              clang needs the program, to compile for `amdgcnspirv`: a tree with a compiler has \
              to keep one that its stack installed, and with `--gpu amdgcnspirv` has to have one.",
        fix: "add the translator to the stack. Artifact uploads drop execute bits: ship a tar \
              archive, or run `stage fix`.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let mut drafts = Vec::new();
    for helper in &FACTS.helpers {
        for caller in tree.libraries().filter(|library| library.name().stem() == helper.caller) {
            let place = |folder: &PathBuf| {
                paths::confine(&paths::parent(caller.path).join(folder).join(&helper.program))
            };
            let places: Vec<PathBuf> = helper.folders.iter().filter_map(place).collect();
            let Some(first) = places.first() else { continue };
            let runs = |path: &PathBuf| {
                tree.resolve(path).is_ok_and(|(real, _)| files::is_executable(&tree.disk(&real)))
            };
            if places.iter().any(runs) {
                continue;
            }
            let (name, is_meant) =
                (show(caller.path), model.was_installed(first) || tree.has(first));
            let effect = if helper.is_started_by(&tree.disk(caller.path)) {
                format!("without it, SPIR-V kernels that go through {name} may silently never run")
            } else if is_meant && rocm::compiler(tree).is_some() {
                format!("a compile for {} needs it; {name} does not start it", GpuTarget::SPIRV)
            } else {
                continue;
            };
            drafts.push(draft(model, first, effect, helper));
        }
    }
    if drafts.is_empty() && model.policy.gpu.iter().any(GpuTarget::is_spirv) {
        drafts.extend(spirv::missing_program(tree).map(|own| own.finding(ID).into()));
    }
    drafts
}

fn draft(model: &Model<'_>, program: &Path, effect: String, helper: &Helper) -> Draft {
    let found = model.tree.resolve(program);
    let (fault, help) = match &found {
        Ok((real, _)) => {
            ("is not executable", format!("in the prefix: chmod +x {}", paths::quote(real)))
        }
        Err(_) => ("is missing", model.advice.add_component(&helper.component)),
    };
    let finding = Finding::of_file(ID, Error, program, fault).detail(effect).help(help);
    let cause = if let Err(Dead::Missing(missing)) = found { missing } else { program.into() };
    finding.caused_by(Cause::Own(show(cause)))
}
