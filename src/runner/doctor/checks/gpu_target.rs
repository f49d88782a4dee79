use super::prelude::*;
use crate::model::host_needs::with_features;
use crate::model::manifest::Policy;
use crate::model::rocm::gpus::Gpu;
use crate::model::rocm::{self, GpuTarget, selection};
use crate::model::tree::Tree;
use crate::report::RuleId;
use crate::sys::grouped;

const ID: TopicId = TopicId::Rule(RuleId::GpuTarget);

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a visible GPU that the tree's runtime does not know, or for which it has no code or \
                no device library",
        why: "Every GPU that a program can see counts, an integrated one too: HIP loads code for \
              all of them. A generic target of the GPU's family passes, and so does `amdgcnspirv`. \
              `HSA_OVERRIDE_GFX_VERSION` and the visibility variables are applied first. The tree's \
              HIP is started on virtual GPUs of the same targets, and asked which it knows.",
        fix: "build for that target, or hide the GPU with `ROCR_VISIBLE_DEVICES`.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let visible = machine.visible_gpus().into_iter();
    let target = |gpu| with_features(machine.host, &machine.variables, &machine.gpus, gpu);
    let by_target = grouped(visible.map(|gpu| (target(gpu), gpu)));
    let (mut names, mut findings) = (Vec::new(), Vec::new());
    for (name, gpus) in &by_target {
        let shown = name.as_ref().and_then(|name| name.split(':').next()).unwrap_or("unknown");
        names.push(if gpus.len() == 1 {
            shown.into()
        } else {
            format!("{} x {shown}", gpus.len())
        });
        let Some(target) = name.as_ref().and_then(|name| name.parse::<GpuTarget>().ok()) else {
            let headline =
                format!("the target of the GPU at {} is not known", show(&gpus[0].render));
            let finding = Finding::new(ID, Note, &gpus[0].render, headline);
            findings
                .push(finding.help("old kernels do not say; ask the runtime: rocminfo | grep gfx"));
            continue;
        };
        let mut faults = machine
            .verify(RuleId::GpuTarget, Policy { gpu: vec![target.clone()], ..Policy::default() });
        faults.extend(machine.tree.as_ref().and_then(|tree| lacks_bitcode(tree, &target)));
        let nodes = some_of(gpus.iter().map(|gpu| show(&gpu.render)), 3);
        for mut fault in faults {
            if fault.severity == Error {
                fault.help += &hiding(machine, gpus);
            }
            findings.push(fault.detail(format!("this machine has a {target} at {nodes}")));
        }
    }
    findings.extend(unknown_to_runtime(machine));
    let mut summary = if names.is_empty() { "no visible GPU".into() } else { names.join(", ") };
    if let Some(error) = &machine.runtime_error {
        summary +=
            &format!("; not checked whether the runtime knows them: {}", show(error.message()));
    }
    (summary, findings)
}

/// An error if that leaves no GPU. Beside one that works, HIP only numbers the GPUs differently.
fn unknown_to_runtime(machine: &Machine<'_>) -> Vec<Finding> {
    let mut unknown = Vec::new();
    for gpu in selection::left_by_rocr(&machine.variables, machine.gpus.present()) {
        let target =
            selection::effective_target(&machine.variables, gpu).filter(|_| !gpu.is_known());
        unknown.extend(target.map(|target| (target, gpu)));
    }
    let severity = if machine.visible_gpus().is_empty() { Error } else { Warning };
    let hip = machine.library("libamdhip64").unwrap_or("".as_ref());
    let finding = |(target, gpus): (String, Vec<&Gpu>)| {
        let nodes = some_of(gpus.iter().map(|gpu| show(&gpu.render)), 3);
        Finding::new(ID, severity, hip, format!("the tree's runtime does not know {target}"))
            .detail(format!("this machine has a {target} at {nodes}, which HIP will not list"))
            .help(format!("stage a ROCm release that supports {target}{}", hiding(machine, &gpus)))
    };
    grouped(unknown).into_iter().map(finding).collect()
}

fn lacks_bitcode(tree: &Tree, target: &GpuTarget) -> Option<Finding> {
    let file = rocm::bitcode_folder(tree)?.join(target.bitcode_file()?);
    (!tree.has(&file)).then(|| {
        Finding::new(ID, Error, &file, format!("the tree's device libraries do not know {target}"))
            .detail(format!("{} is missing, so nothing can be compiled for it", show(&file)))
            .help("stage a newer ROCm")
    })
}

/// Suggests hiding the GPU, if another would be left.
fn hiding(machine: &Machine<'_>, unwanted: &[&Gpu]) -> String {
    let visible = machine.visible_gpus();
    let is_among = |gpus: &[&Gpu], gpu: &Gpu| gpus.iter().any(|other| other.node == gpu.node);
    let kept: Vec<String> = (machine.gpus.present().into_iter().enumerate())
        .filter(|(_, gpu)| is_among(&visible, gpu) && !is_among(unwanted, gpu))
        .map(|(index, _)| index.to_string())
        .collect();
    match kept.is_empty() {
        true => String::new(),
        false => format!(", or hide that GPU: export ROCR_VISIBLE_DEVICES={}", kept.join(",")),
    }
}
