use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::model::gpu_code::{Entry, Fit};
use crate::model::rocm::{self, FACTS, GpuTarget, Helper};
use crate::model::spirv;
use crate::model::tree::Tree;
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
    let (tree, root) = match model.rocm {
        None => (model.tree, Path::new("")),
        Some(rocm) if needs_translation(model) => (rocm.tree(), &*rocm.files.name),
        Some(_) => return Vec::new(),
    };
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
                (show(root.join(caller.path)), model.was_installed(first) || tree.has(first));
            let effect = if helper.is_started_by(&tree.disk(caller.path)) {
                format!("without it, SPIR-V kernels that go through {name} may silently never run")
            } else if is_meant && model.rocm.is_none() && rocm::compiler(tree).is_some() {
                format!("a compile for {} needs it; {name} does not start it", GpuTarget::SPIRV)
            } else {
                continue;
            };
            drafts.push(draft(model, (tree, root), first, effect, helper));
        }
    }
    if drafts.is_empty() && model.rocm.is_none() && model.policy.gpu.iter().any(GpuTarget::is_spirv)
    {
        drafts.extend(spirv::missing_program(tree).map(|own| own.finding(ID).into()));
    }
    drafts
}

/// Whether a GPU that was named, or else every GPU, gets nothing but SPIR-V from one of the files.
fn needs_translation(model: &Model<'_>) -> bool {
    let is_spirv = |entry: &Entry| entry.fit() == Fit::Spirv;
    let mut units = model.gpu_code().holders.iter().flat_map(|holder| &holder.units);
    units.any(|unit| {
        let takes_it = |gpu| unit.chosen(gpu).first().is_some_and(|entry| is_spirv(entry));
        model.policy.gpu.iter().any(takes_it)
            || (!unit.entries.is_empty() && unit.entries.iter().all(is_spirv))
    })
}

fn draft(
    model: &Model<'_>,
    (tree, root): (&Tree, &Path),
    program: &Path,
    effect: String,
    helper: &Helper,
) -> Draft {
    let found = tree.resolve(program);
    let (fault, help) = match &found {
        Ok((real, _)) => {
            ("is not executable", format!("in the prefix: chmod +x {}", paths::quote(real)))
        }
        Err(_) => ("is missing", model.advice.add_component(&helper.component)),
    };
    let finding = Finding::of_file(ID, Error, &root.join(program), fault).detail(effect).help(help);
    let cause = if let Err(Dead::Missing(missing)) = found { missing } else { program.into() };
    finding.caused_by(Cause::Own(show(cause)))
}
