use super::prelude::*;
use crate::inspect::verify::faults::{End, Fault};
use crate::model::rocm::Necessity;

const NAME: &str = RuleId::Dlopen.name();

pub const RULE: Rule = Rule {
    id: RuleId::Dlopen,
    topic: Topic {
        name: NAME,
        finds: "a library that ROCm opens at run time and the prefix lacks",
        why: "hiprtc has no DT_NEEDED entry for comgr: it calls `dlopen`. `ldd` therefore calls \
              the tree clean, and on a runner with its own ROCm the compile goes through the \
              wrong comgr. stage knows who opens what, reads the exact name from the caller's \
              strings, and also honours `.note.dlopen`. A load that the caller survives is a warning.",
        fix: "add the missing component, in the version that the caller was built against.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let is_ours = |fault: &&Fault| {
        fault.opened.is_some() && fault.necessity() != Necessity::Optional && !fault.is_shadowed()
    };
    model.faults().iter().filter(is_ours).map(|fault| draft(model, fault)).collect()
}

fn draft(model: &Model<'_>, fault: &Fault) -> Draft {
    let name = &fault.name;
    let (why, mut help) = fault.diagnosis();
    let headline = match fault.cause {
        Cause::Absent(_) => format!("{name} is missing from the prefix"),
        _ => format!("{name} cannot be opened from the prefix"),
    };
    let mut finding = fault.finding(NAME, fault.severity(), headline);
    let sibling = model.tree.libraries().find(|library| library.name().stem() == name.stem());
    match (&fault.cause, sibling) {
        (Cause::Absent(_), Some(sibling)) => {
            finding = finding.detail(format!("the prefix has only {}", sibling.name()));
            help = match name.major() {
                Some(_) => "build the caller and the library from one release".into(),
                None => format!("link {name} to {}, or run `stage fix`", sibling.name()),
            };
        }
        (Cause::Absent(_) | Cause::Malformed(_), _) => {}
        _ => finding = finding.detail(why),
    }
    if !matches!(fault.end, End::Missing) {
        finding = finding.detail(fault.outcome());
    }
    let draft = finding.help(help).caused_by(Cause::Absent(name.clone()));
    match fault.cause {
        Cause::Absent(_) => draft,
        _ if fault.necessity() != Necessity::Required => draft,
        // The runpath rule says the same of these, in its own finding or in the cause's.
        Cause::Unreachable(_) => draft.symptom_of([fault.cause.clone()]),
        _ => draft.symptom_of([fault.cause.clone()]).effect(fault.effect()),
    }
}
