use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::model::elf::Image;
use crate::model::rocm::{self, FACTS, Helper};
use crate::sys::files;
use crate::sys::follow::Dead;

const ID: RuleId = RuleId::HelperTool;

pub const RULE: Rule = Rule {
    id: ID,
    topic: Topic {
        name: ID.name(),
        finds: "a program that ROCm starts, `bin/amd-llvm-spirv`, missing or not executable",
        why: "Some builds of comgr start the SPIR-V translator from `../bin`, relative to their \
              own file. Without it a SPIR-V kernel never runs, and the program still exits 0. The \
              rule applies if the tree's comgr is such a build, or the stack installed the program. \
              A comgr that runs the translator in its own process needs none; beside it, only a \
              tree with a compiler has to keep the program.",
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
            let is_called_for = || {
                let (disk, is_meant) =
                    (tree.disk(caller.path), model.was_installed(first) || tree.has(first));
                (is_meant || names_helper(&disk, helper))
                    && (!does_without(&disk, helper) || is_meant && rocm::compiler(tree).is_some())
            };
            let runs = |path: &PathBuf| {
                tree.resolve(path).is_ok_and(|(real, _)| files::is_executable(&tree.disk(&real)))
            };
            if !places.iter().any(runs) && is_called_for() {
                drafts.push(draft(model, first, caller.path, helper));
            }
        }
    }
    drafts
}

fn names_helper(caller: &Path, helper: &Helper) -> bool {
    let constants = Image::open(caller).and_then(|image| image.constants_from(&helper.program));
    constants.is_ok_and(|all| all.iter().any(|text| text == helper.program.as_bytes()))
}

fn does_without(caller: &Path, helper: &Helper) -> bool {
    let is_in_process = |image: Image| helper.in_process.iter().any(|text| image.contains(text));
    Image::open(caller).is_ok_and(is_in_process) || rocm::comgr_lacks_spirv(caller)
}

fn draft(model: &Model<'_>, program: &Path, caller: &Path, helper: &Helper) -> Draft {
    let found = model.tree.resolve(program);
    let (fault, help) = match &found {
        Ok((real, _)) => {
            ("is not executable", format!("in the prefix: chmod +x {}", paths::quote(real)))
        }
        Err(_) => ("is missing", model.advice.add_component(&helper.component)),
    };
    let finding = Finding::new(ID.name(), Error, program, format!("{} {fault}", show(program)))
        .detail(format!(
            "without it, SPIR-V kernels that go through {} may silently never run",
            show(caller)
        ))
        .help(help);
    let cause = if let Err(Dead::Missing(missing)) = found { missing } else { program.into() };
    finding.caused_by(Cause::Own(show(cause)))
}
