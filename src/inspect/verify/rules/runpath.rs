use super::prelude::*;
use crate::inspect::verify::faults::End;
use crate::model::loader::tokens::{self, Target};
use crate::model::rocm::Necessity;

const NAME: &str = RuleId::Runpath.name();

pub const RULE: Rule = Rule {
    id: RuleId::Runpath,
    topic: Topic {
        name: NAME,
        finds: "a RUNPATH or RPATH entry that is absolute, empty, relative to the working folder \
                or outside the prefix, and a library of the prefix that its user cannot reach",
        why: "Only entries that start at `$ORIGIN` and stay in the prefix mean the same on every \
              machine, so the others are errors whether or not their folder exists here. An empty \
              entry is the working folder. RUNPATH is not inherited: a library needs its own even \
              for the library beside it. Either tag is fine.",
        fix: "link with `-Wl,-rpath,'$ORIGIN/../lib'`, or run `stage fix`.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for object in model.tree.objects() {
        let Some(list) = object.elf.search_list() else { continue };
        let tag = object.elf.search_tag();
        for entry in list.entries() {
            let fault = match tokens::target(entry, paths::parent(object.path)) {
                Target::Inside(_) => continue,
                Target::Empty => format!("an empty {tag} entry, which means the working folder"),
                Target::Absolute => format!("the absolute {tag} entry {}", show(entry)),
                Target::WorkingFolder => {
                    format!("the {tag} entry {}, relative to the working folder", show(entry))
                }
                Target::AboveTree => format!("the {tag} entry {}, outside the prefix", show(entry)),
            };
            let finding = Finding::new(
                NAME,
                Error,
                object.path,
                format!("{} has {fault}", show(object.path)),
            )
            .detail(format!("{tag} is {list}"))
            .help(
                "use only entries that start at $ORIGIN and stay in the prefix, or run `stage fix`",
            );
            drafts.push(finding.caused_by(Cause::Own(fault)));
        }
    }

    for fault in model.faults() {
        let is_ours = matches!(fault.cause, Cause::Unreachable(_) | Cause::Misplaced(_));
        if !is_ours || fault.is_shadowed() || fault.necessity() != Necessity::Required {
            continue;
        }
        let (why, help) = fault.diagnosis();
        let headline = format!("{} cannot reach {}", show(&fault.user), fault.name);
        let finding =
            fault.finding(NAME, Error, headline).detail(why).detail(fault.outcome()).help(help);
        let draft = finding
            .caused_by(Cause::Unreachable(fault.name.clone()))
            .symptom_of([fault.cause.clone()]);
        drafts.push(match fault.end {
            End::Host { .. } if !matches!(fault.cause, Cause::Misplaced(_)) => {
                draft.symptom_of([Cause::FromHost(fault.name.clone())])
            }
            _ => draft.effect(fault.effect()),
        });
    }
    drafts
}
