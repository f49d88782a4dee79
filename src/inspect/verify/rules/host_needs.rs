use super::prelude::*;
use crate::model::host_needs::{self, Certainty, Unmet};
use crate::report::Severity::Note;

const ID: RuleId = RuleId::HostNeeds;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a file that needs something of the host's processor, GPUs or kernel that it lacks",
        why: "A tree that loads can still fail on one runner: code built with `-march=native` \
              stops with SIGILL, a kernel that calls `printf` does not launch without PCIe \
              atomics, RCCL hangs while the IOMMU translates, and HIP before 6.4 loads no GPU code \
              from a path with a space. Code that asks the processor before it uses an \
              instruction passes. The rule runs for the machine that `--host` or `--sysroot` \
              names, and for this one only if `--select` names the rule.",
        fix: "build for the oldest runner, or change the runner as the finding says.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    // The machine that verifies a tree is seldom the one that runs it.
    if model.host.is_live() && !model.options.select.contains(&ID) {
        return Vec::new();
    }
    host_needs::unmet(model.tree, model.host).into_iter().map(draft).collect()
}

fn draft(Unmet { need, path, detail, certainty }: Unmet) -> Draft {
    let claim = (certainty == Certainty::NotChecked).to_string();
    let finding = match certainty {
        Certainty::NotChecked => {
            let headline = format!("not checked whether {} {}", show(&path), need.fault);
            Finding::new(ID, Note, &path, headline).detail(detail)
        }
        _ => {
            let least = if certainty == Certainty::Sure { Error } else { Warning };
            let finding = Finding::of_file(ID, need.severity.max(least), &path, &need.fault);
            finding.detail(detail).detail(&need.effect)
        }
    };
    let draft = finding.help(&need.help).caused_by(Cause::Own(need.fault.clone()));
    draft.claiming(claim).symptom_of([Cause::Malformed(path)])
}
