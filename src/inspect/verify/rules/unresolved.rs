use super::prelude::*;
use crate::inspect::verify::faults::End;

const NAME: &str = RuleId::Unresolved.name();

pub const RULE: Rule = Rule {
    id: RuleId::Unresolved,
    topic: Topic {
        name: NAME,
        finds: "a needed library that is found nowhere",
        why: "The program ends with exit code 127 before `main`. Where the cause is a dead link, \
              a missing SONAME link, `lib64` or a RUNPATH, that rule tells the story instead.",
        fix: "add the library to the stack; if it is meant to come from the host, install it there.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for fault in model.faults().iter().filter(|fault| fault.opened.is_none()) {
        let (why, mut help) = fault.diagnosis();
        let finding = match fault.end {
            End::Missing => {
                fault.finding(NAME, Error, format!("{} is found nowhere", fault.name)).detail(why)
            }
            End::Refused { .. } => fault
                .finding(NAME, Error, format!("{} cannot be loaded", fault.name))
                .detail(fault.outcome()),
            _ => continue,
        };
        if matches!(fault.cause, Cause::Absent(_)) {
            help = model.package_advice(&fault.name).unwrap_or(help);
        }
        if model.policy.allows_from_host(&fault.name) {
            help = format!("install {} on the host, or add it to the stack", fault.name);
        }
        let draft = finding.help(help).caused_by(Cause::Absent(fault.name.clone()));
        drafts.push(match fault.cause {
            Cause::Absent(_) => draft,
            Cause::Unreachable(_) => draft.symptom_of([fault.cause.clone()]),
            _ => draft.symptom_of([fault.cause.clone()]).effect(fault.effect()),
        });
    }
    drafts
}
