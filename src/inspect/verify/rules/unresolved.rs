use std::collections::BTreeMap;

use super::prelude::*;
use crate::format::prose::some_of;
use crate::inspect::verify::bring;
use crate::inspect::verify::faults::{Diagnosis, End};
use crate::model::loader::Request;
use crate::report::Severity;

const ID: RuleId = RuleId::Unresolved;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a needed library that is found nowhere",
        why: "The program ends with exit code 127 before `main`. Where the cause is a dead link, \
              a missing SONAME link, `lib64` or a RUNPATH, that rule reports it instead. \
              A wheel may lack what it is allowed to take from the host; a note then says what was \
              not checked.",
        fix: "add the library to the stack; if it is meant to come from the host, install it there.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for fault in model.faults().iter().filter(|fault| fault.opened.is_none()) {
        let Diagnosis { why, mut help } = fault.diagnosis();
        let (claim, evidence) = match fault.end {
            End::Missing => ("is found nowhere", why),
            End::Refused { .. } => ("cannot be loaded", fault.outcome()),
            _ => continue,
        };
        let finding = fault.finding(ID, Error, format!("{} {claim}", fault.name)).detail(evidence);
        if matches!(fault.cause, Cause::Absent(_)) && fault.lack.is_none() {
            help = model.package_advice(&fault.name).unwrap_or(help);
        }
        if model.policy.allows_from_host(&fault.name) && model.rocm.is_none() {
            help = format!(
                "install {} on the host, or add it to {}",
                fault.name,
                model.advice.place()
            );
        }
        let help = bring::offer(model, fault, help);
        let draft = finding.help(help).caused_by(Cause::Absent(fault.name.clone())).claiming(claim);
        drafts.push(fault.traced_to_cause(draft));
    }
    drafts.extend(model.is(Profile::Wheel).then(|| not_installed(model)).flatten());
    drafts
}

fn not_installed(model: &Model<'_>) -> Option<Draft> {
    let mut users = BTreeMap::new();
    for process in model.runs().iter().map(|run| &run.process) {
        let linked = process.loads.iter().filter(|load| load.request == Request::Linked);
        let absent = linked.filter(|load| load.found().is_none());
        for load in absent.filter(|load| model.may_lack(&load.name)) {
            users.entry(&load.name).or_insert(process.objects[load.by].place());
        }
    }
    let headline = "libraries that come from the host are not installed here, so symbols from them were not checked";
    let finding = Finding::new(ID, Severity::Note, users.values().next()?, headline);
    Some(finding.detail(some_of(users.keys(), 20)).into())
}
