use super::prelude::*;
use crate::inspect::verify::faults::{Diagnosis, End};
use crate::model::rocm::Necessity;
use crate::report::Severity::Note;

const ID: RuleId = RuleId::HostRocm;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library, linked or opened at run time, that would come from `/opt/rocm*` or another ROCm of the host",
        why: "The program then runs, on a mixture of two releases, and the tests prove nothing \
              about the tree. The finding names the way in (`ld.so.cache`, `LD_LIBRARY_PATH`, a \
              RUNPATH) and what is wrong with the tree. An optional load, such as ROCR's probe \
              for aqlprofile, is a note: `stage run` blocks it.",
        fix: "repair the cause that the finding names. Against `LD_LIBRARY_PATH`, use `stage run` \
              or `stage fix --rpath`.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for fault in model.faults() {
        let End::Host { path, is_rocm: true, via, .. } = &fault.end else { continue };
        let headline = format!("{} would load from the host's ROCm: {}", fault.name, show(path));
        let Diagnosis { why, help } = fault.diagnosis();
        drafts.push(match fault.necessity() {
            Necessity::Optional => (fault.finding(ID, Note, headline))
                .help("the load is optional, and `stage run` blocks it")
                .caused_by(Cause::Own(show(path))),
            _ => (fault.finding(ID, Error, headline))
                .detail(format!("it gets in through {via}"))
                .detail(why)
                .help(help)
                .caused_by(Cause::FromHost(fault.name.clone()))
                .claiming(show(path)),
        });
    }
    drafts
}
