use std::path::Path;

use super::prelude::*;
use crate::model::rocm::gpus::Gpu;
use crate::model::rocm::selection::{self, OVERRIDE, Setting};
use crate::model::rocm::{FACTS, GpuTarget};
use crate::runner::doctor::dialect::Misread;

const ID: TopicId = TopicId::Check("environment");
/// The `host-rocm` check follows these.
const FOLLOWED_ELSEWHERE: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "variables that redirect ROCm, hide GPUs or override their version",
        why: "`HIP_VISIBLE_DEVICES` counts the GPUs that `ROCR_VISIBLE_DEVICES` has left, so \
              setting both to 1 leaves none. `HSA_OVERRIDE_GFX_VERSION` must be three numbers; one \
              that names another family of GPUs runs code that the GPU cannot execute. `ROCM_PATH` \
              and its like send clang and hipcc to another ROCm.",
        fix: "unset the variable. `stage run` corrects those that redirect, and leaves the choice of \
              GPUs alone.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let mut findings = overrides(machine);
    findings.extend(machine.misread.iter().map(|Misread { setting, reason }| {
        Finding::new(ID, Warning, "", format!("{setting} {reason}"))
            .help("choose GPUs with ROCR_VISIBLE_DEVICES, or stage a newer ROCm")
    }));
    findings.extend(masks(machine));
    findings.extend(redirects(machine));
    for (name, effect) in &FACTS.variables.effects {
        findings.extend(Setting::read(&machine.variables, name).map(|setting| {
            Finding::new(ID, Note, "", format!("{setting} {effect}"))
                .help(format!("if that is not meant: unset {name}"))
        }));
    }
    let summary = match findings.len() {
        0 => "nothing redirects ROCm or hides a GPU".into(),
        count => format!("{} to look at", plural(count, "setting")),
    };
    (summary, findings)
}

fn overrides(machine: &Machine<'_>) -> Vec<Finding> {
    let is_override = |name: &&str| match name.strip_prefix(OVERRIDE) {
        Some("") => true,
        rest => rest
            .and_then(|rest| rest.strip_prefix('_'))
            .is_some_and(|node| node.parse::<u32>().is_ok()),
    };
    let names = machine.variables.keys().filter_map(|name| name.to_str()).filter(is_override);
    let settings = names.filter_map(|name| Setting::read(&machine.variables, name));
    settings.map(|setting| overriding(machine, &setting)).collect()
}

fn overriding(machine: &Machine<'_>, setting: &Setting) -> Finding {
    let claimed = selection::claimed_target(&setting.value);
    // A value that cannot be read stops the runtime before any GPU is hidden.
    let mut gpus = machine.gpus.present();
    if claimed.is_some() {
        let visible = machine.visible_gpus();
        gpus.retain(|gpu| !gpu.is_known() || visible.iter().any(|other| other.node == gpu.node));
    }
    let applies =
        |gpu: &&Gpu| selection::override_for(&machine.variables, gpu).as_ref() == Some(setting);
    let mut real: Vec<&str> = gpus.into_iter().filter(applies).map(Gpu::name).collect();
    real.sort();
    real.dedup();
    let (severity, effect) = match &claimed {
        None => {
            (Error, "is not three numbers such as 10.3.0, so the runtime does not start".into())
        }
        Some(claimed) => {
            let severity = match real.iter().filter(|real| **real != claimed).collect::<Vec<_>>() {
                changed if changed.is_empty() => Note,
                changed if changed.iter().all(|real| GpuTarget::are_kin(real, claimed)) => Warning,
                _ => Error,
            };
            (severity, format!("makes the runtime take GPUs for {claimed}"))
        }
    };
    let effective = claimed.as_deref().unwrap_or("none");
    let lines =
        real.iter().map(|real| format!("real target: {real}; effective target: {effective}"));
    let finding = Finding::new(ID, severity, "", format!("{setting} {effect}"));
    lines.fold(finding, Finding::detail).help(format!("unset {}", setting.name))
}

fn masks(machine: &Machine<'_>) -> Option<Finding> {
    let present = machine.gpus.present();
    let masks = selection::masks(&machine.variables, present.clone());
    let left = masks.last()?.left.len();
    if !present.is_empty() && present.iter().all(|gpu| !gpu.is_known()) {
        // `gpu-target` reports that, and no mask is to blame.
        return None;
    }
    let names = masks.iter().map(|mask| mask.setting.name.as_str()).collect::<Vec<_>>();
    let (all, count) = (names.join(" and "), plural(present.len(), "GPU"));
    let (severity, headline) = match left {
        _ if present.is_empty() => {
            (Note, format!("{all} would choose among GPUs, and there are none"))
        }
        0 => (Error, format!("no GPU is left after {all}")),
        _ if left == present.len() => return None,
        _ => (Note, format!("{left} of {count} left after {all}")),
    };
    let list = |gpus: &[&Gpu]| match gpus {
        [] => "none".into(),
        _ => some_of(
            (0..).zip(gpus).map(|(index, gpu)| {
                format!("{index}: {} ({})", gpu.name(), paths::name(&gpu.render))
            }),
            8,
        ),
    };
    let finding =
        Finding::new(ID, severity, "", headline).detail(format!("at first: {}", list(&present)));
    let steps = masks.iter().map(|mask| {
        let mut originals = machine.misread.iter().map(|misread| &misread.setting);
        let as_set = originals.find(|own| own.name == mask.setting.name).unwrap_or(&mask.setting);
        format!("after {as_set}: {}", list(&mask.left))
    });
    let culprit = masks.iter().find(|mask| mask.left.len() == left)?;
    Some(steps.fold(finding, Finding::detail).help(match severity {
        Error => format!("unset {}", culprit.setting.name),
        _ => format!("if that is not meant: unset {}", names.join(" ")),
    }))
}

fn redirects(machine: &Machine<'_>) -> Vec<Finding> {
    let (host, known) = (machine.host, &FACTS.variables);
    let mut findings = Vec::new();
    for name in known.redirects.keys().chain(known.lists.keys()) {
        let is_redirect = known.redirects.contains_key(name);
        let fault = |entry: &Path| match host.real(entry).filter(|_| entry.is_absolute()) {
            _ if machine.others.holds(entry) => Some((Warning, "leads to the host's ROCm")),
            Some(real) if machine.others.is_own(&real) => None,
            _ if name == "LD_PRELOAD" => Some((Note, "puts a library into every program")),
            _ if !is_redirect => None,
            None if entry.is_absolute() => {
                Some((Warning, "sends ROCm to a place that does not exist"))
            }
            _ if machine.tree.is_some() => Some((Warning, "sends ROCm outside the tree")),
            _ => Some((Note, "redirects ROCm")),
        };
        let entries =
            machine.entries(name).into_iter().filter(|_| !FOLLOWED_ELSEWHERE.contains(&&**name));
        if let Some(((severity, effect), entry)) =
            entries.filter_map(|entry| Some((fault(entry)?, entry))).min()
        {
            let finding =
                Finding::new(ID, severity, "", format!("{name} {effect}: {}", show(entry)));
            findings.push(finding.help(format!("unset {name}, or use `stage run`")));
        }
    }
    findings
}
