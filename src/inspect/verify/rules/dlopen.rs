mod ctypes;
mod icd;
mod static_tls;

use std::collections::BTreeSet;

use super::prelude::*;
use crate::inspect::verify::faults::{Diagnosis, End, Fault};
use crate::inspect::verify::survey;
use crate::model::rocm::{self, Necessity};
use crate::model::tree::Object;

const ID: RuleId = RuleId::Dlopen;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library that is opened at run time and the prefix lacks, or that cannot be opened",
        why: "hiprtc has no DT_NEEDED entry for comgr: it calls `dlopen`. `ldd` therefore calls \
              the tree clean, and on a runner with its own ROCm the compile goes through the \
              wrong comgr. `recipes/rocm.toml` lists which ROCm library opens which, the exact \
              name is read from the caller's strings, and `.note.dlopen` is honoured too. It is a \
              warning if the caller can run without the library, or if a ROCm library holds the \
              name of another that is not listed there. Any file that calls `dlopen` is also taken to \
              open each name that it holds of a library in `lib`, or of one that the tree has \
              renamed, as `librocm_sysdeps_numa.so.1`; that is a warning too. OpenCL's loader opens \
              the name in each `OpenCL/vendors/*.icd`. A plugin or an opened library that needs \
              more static TLS than glibc spares is a warning.",
        fix: "add the missing component, in the version that the caller was built against.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let is_ours = |fault: &&Fault| {
        fault.opened.is_some() && fault.necessity() != Necessity::Optional && !fault.is_shadowed()
    };
    let faults = model.faults().iter().filter(is_ours).map(|fault| draft(model, fault));
    faults
        .chain(ctypes::check(model))
        .chain(icd::check(model))
        .chain(static_tls::check(model))
        .collect()
}

fn draft(model: &Model<'_>, fault: &Fault) -> Draft {
    let name = &fault.name;
    let Diagnosis { why, mut help } = fault.diagnosis();
    let claim = match fault.cause {
        _ if fault.lack.is_some() => "is found nowhere",
        Cause::Absent(_) => "is missing from the prefix",
        _ => "cannot be opened from the prefix",
    };
    let mut finding = fault.finding(ID, fault.severity(), format!("{name} {claim}"));
    let sibling = model.tree.libraries().find(|library| library.name().stem() == name.stem());
    let is_renamed = |library: &Object<'_>| rocm::original_stem(&library.name()) == name.stem();
    match (&fault.cause, sibling) {
        _ if fault.lack.is_some() => finding = finding.detail(why),
        (Cause::Absent(_), _) if model.options.dropped.contains(name) => {
            finding = finding.detail("`--drop` leaves it out");
            help = "keep it, unless its caller can do without".into();
        }
        (Cause::Absent(_), None) => {
            if let Some(copy) = model.tree.libraries().find(is_renamed) {
                finding = finding.detail(format!("the prefix has it only as {}", show(copy.path)));
                help = format!("have the caller open {}, or link it", copy.name()).into();
            }
        }
        (Cause::Absent(_), Some(sibling)) => {
            finding = finding.detail(format!("the prefix has only {}", sibling.name()));
            help = match name.major() {
                Some(_) => "build the caller and the library from one release".into(),
                None => Help::or_fix(format!("link {name} to {}", sibling.name())),
            };
        }
        (Cause::Malformed(_), _) => {}
        _ => finding = finding.detail(why),
    }
    if !matches!(fault.end, End::Missing) {
        finding = finding.detail(fault.outcome());
    }
    let draft = finding.help(help).caused_by(Cause::Absent(name.clone())).claiming(claim);
    if fault.necessity() == Necessity::Required { fault.traced_to_cause(draft) } else { draft }
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: link_opened_names };

/// Links a name without a version, which a library opens, to the tree's library of that name.
fn link_opened_names(plan: &mut Plan<'_>) {
    let (providers, opens) = (plan.tree.providers(), survey::opens(&plan.tree));
    let wanted = opens.values().flatten().filter(|open| open.necessity != Necessity::Optional);
    let absent = wanted.filter(|open| !open.names.iter().any(|name| providers.contains_key(name)));
    let unversioned = absent.flat_map(|open| &open.names).filter(|name| name.major().is_none());
    for name in BTreeSet::from_iter(unversioned) {
        let library = plan.tree.libraries().find(|library| library.name().stem() == name.stem());
        let Some(library) = library.map(|library| plan.tree.by_soname(library)) else { continue };
        let link = library.with_file_name(name.as_path());
        if !plan.tree.has(&link) {
            plan.link(&link, &library);
        }
    }
}
