use super::prelude::*;
use crate::model::host::Card;
use crate::model::host_needs::read_hardware;
use crate::model::manifest::Policy;
use crate::report::RuleId;

pub const CHECK: Check = Check {
    topic: Topic {
        id: TopicId::Rule(RuleId::HostNeeds),
        finds: "a processor, a PCIe link, an IOMMU mode or a path that does not suit the tree",
        why: "This is the rule of `verify`, applied to this machine. The check's line names the \
              facts that the machine does not state, and which were therefore not checked.",
        fix: "build for the oldest runner, or change the runner as the finding says.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    if machine.tree.is_none() {
        return Outcome::default();
    }
    let hardware = read_hardware(machine.host, &machine.variables);
    let of_cards =
        |fact: fn(&Card) -> Option<bool>| hardware.gpus.iter().all(|c| fact(c).is_some());
    let facts = [
        ("processor", true, hardware.cpu_flags.is_some()),
        ("PCIe atomics", !hardware.gpus.is_empty(), of_cards(|card| card.has_atomics)),
        ("IOMMU", hardware.gpus.len() > 1, of_cards(|card| card.is_translated)),
        ("path", true, true),
    ];
    let names = |wanted: bool| {
        let chosen = facts.iter().filter(|(_, matters, is_known)| *matters && *is_known == wanted);
        chosen.map(|(name, ..)| *name).collect::<Vec<_>>().join(", ")
    };
    let summary = match names(false) {
        unknown if unknown.is_empty() => names(true),
        unknown => format!("{}; not checked: {unknown}", names(true)),
    };
    (summary, machine.verify(RuleId::HostNeeds, Policy::default()))
}
