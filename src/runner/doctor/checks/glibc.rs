use std::collections::BTreeSet;

use super::prelude::*;
use crate::inspect::verify::survey;
use crate::model::loader::Loader;
use crate::model::manifest::Policy;
use crate::report::RuleId;
use crate::runner::doctor::needs::{self, Unmet};

const ID: TopicId = TopicId::Rule(RuleId::Glibc);

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a machine with no glibc, or with one older than the tree needs",
        why: "glibc is the one part that a tree cannot bring along, so the runner's must be at \
              least as new as the one that the tree was built against. An exception in the \
              tree's manifest does not make a file load, so the file is still reported.",
        fix: "run the job in a newer container, or build the tree in an older one.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let host = machine.host;
    let system = host.distribution().map(|name| format!(" on {}", show(name))).unwrap_or_default();
    let Some(version) = &host.glibc.version else {
        let finding = Finding::new(ID, Error, &host.glibc.interpreter, "this machine has no glibc")
            .detail(format!("ROCm's programs start through {}", show(&host.glibc.interpreter)))
            .help("run the job in a container with glibc, such as debian:12");
        return (format!("none{system}"), vec![finding]);
    };
    // The rule asks the host's files. A stack's own, lower limit is a matter for `verify`.
    let glibc = machine.policy.glibc.clone().map(|limit| limit.max(version.clone()));
    let mut findings = machine.verify(RuleId::Glibc, Policy { glibc, ..Policy::default() });
    findings.extend(behind_exceptions(machine));
    (format!("{version}{system}"), findings)
}

/// An exception silences `verify`, and the file still does not load here.
fn behind_exceptions(machine: &Machine<'_>) -> Option<Finding> {
    let policy = &machine.policy;
    let tree = machine.tree.as_ref().filter(|_| !policy.exceptions.is_empty())?;
    let loader = Loader::of_tree(machine.host, tree);
    let mut unmet: Vec<Unmet> = Vec::new();
    for run in survey::runs(tree, &loader, &survey::opens(tree)) {
        let of_glibc = needs::too_old(&run).filter(|unmet| unmet.rule == RuleId::Glibc);
        unmet.extend(of_glibc.filter(|unmet| unmet.is_excepted(policy)));
    }
    let worst = unmet.iter().min_by_key(|unmet| unmet.is_excused(policy))?;
    let severity = if worst.is_excused(policy) { Note } else { Error };
    let headline = format!("{} cannot be loaded with this machine's glibc", show(&worst.user));
    let mut finding = Finding::new(ID, severity, &worst.user, headline)
        .detail(format!("{} {}", worst.library, worst.fault))
        .detail("an exception of the tree hides this from `stage verify`")
        .help(CHECK.topic.help());
    let users: BTreeSet<_> = unmet.iter().map(|other| other.user.clone()).collect();
    finding.also = users.into_iter().filter(|user| *user != worst.user).collect();
    Some(finding)
}
