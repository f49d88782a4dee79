use super::prelude::*;
use crate::format::report::RuleId;
use crate::model::manifest::Policy;

const NAME: &str = "glibc";

pub const CHECK: Check = Check {
    topic: Topic {
        name: NAME,
        finds: "a machine with no glibc, or with one older than the tree needs",
        why: "glibc is the one part that a tree cannot bring along, so the runner's must be at \
              least as new as the one that the tree was built against.",
        fix: "run the job in a newer container, or build the tree in an older one.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let host = machine.host;
    let system = host.distribution().map(|name| format!(" on {}", show(name))).unwrap_or_default();
    let Some(version) = &host.glibc.version else {
        let finding =
            Finding::new(NAME, Error, &host.glibc.interpreter, "this machine has no glibc")
                .detail(format!("ROCm's programs start through {}", show(&host.glibc.interpreter)))
                .help("run the job in a container with glibc, such as debian:12");
        return (format!("none{system}"), vec![finding]);
    };
    // A stack's own, lower limit is a matter for `verify`.
    let findings =
        machine.verify(RuleId::Glibc, Policy { glibc: Some(version.clone()), ..Policy::default() });
    (format!("{version}{system}"), findings)
}
