use super::prelude::*;
use crate::inspect::verify::bring;
use crate::inspect::verify::faults::{Diagnosis, End};

const ID: RuleId = RuleId::HostLibrary;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library that would be loaded from outside the tree, and is not allowed to",
        why: "The build machine has libnuma; the runner may not. glibc always comes from the \
              host, and by default so may libstdc++ and libgcc_s. `allow-host` in the stack \
              replaces that list, and `--allow-host` adds to it.",
        fix: "add the library to the stack, or allow it and see that runners have it (`stage doctor PREFIX`).",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for fault in model.faults() {
        let End::Host { path, is_rocm: false, .. } = &fault.end else { continue };
        let Diagnosis { why, mut help } = fault.diagnosis();
        if matches!(fault.cause, Cause::Absent(_)) {
            help = model.package_advice(&fault.name).map_or(help, Help::from);
            help.by_hand += &format!(", or allow it with allow-host = [\"{}\"]", fault.name);
        }
        let help = bring::offer(model, fault, help);
        let headline = format!("{} would load from the host: {}", fault.name, show(path));
        let finding = fault.finding(ID, fault.severity(), headline).detail(why).help(help);
        let draft = finding.caused_by(Cause::FromHost(fault.name.clone())).claiming(show(path));
        drafts.push(match fault.cause {
            _ if fault.is_shadowed() => draft,
            Cause::Unreachable(_) => draft,
            Cause::Absent(_) => draft.symptom_of([fault.cause.clone()]),
            _ => draft.symptom_of([fault.cause.clone()]).effect(fault.effect()),
        });
    }
    drafts
}
