use std::rc::Rc;

use foldhash::HashMap;

use super::prelude::*;
use crate::model::elf::Soname;
use crate::model::loader::{Mapped, Process};

const NAME: &str = RuleId::MixedVersions.name();

pub const RULE: Rule = Rule {
    id: RuleId::MixedVersions,
    topic: Topic {
        name: NAME,
        finds: "two LLVMs, or two majors of one library, in one process",
        why: "Both export the same symbols, and each call goes to whichever was loaded first. Two \
              LLVMs usually abort at start-up with \"Option registered more than once\". Two \
              versions in one tree are fine as long as no process loads both.",
        fix: "build everything that shares a process against one version.",
    },
    check,
};

/// The family and major of a library. LLVM has spelled its version in three ways.
fn release(name: &Soname) -> Option<(&str, &str)> {
    match name.stem().strip_prefix("libLLVM-") {
        Some(version) => Some(("libLLVM", version.split('.').next()?)),
        None => Some((name.stem(), name.major()?)),
    }
    .map(|(family, major)| (family, major.trim_end_matches("git")))
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for process in model.runs().iter().map(|run| &run.process) {
        let mut first: HashMap<&str, (&str, &Rc<Mapped>)> = HashMap::default();
        for object in &process.objects {
            let Some((family, major)) = object.elf().soname.as_ref().and_then(release) else {
                continue;
            };
            let (earlier_major, earlier) = *first.entry(family).or_insert((major, object));
            // A compatibility library forwards to the newer one on purpose.
            let forwards = || earlier.elf().needs.iter().any(|need| need.name == object.name());
            if earlier_major != major && !forwards() {
                let root = process.objects[0].place();
                let headline =
                    format!("{} loads both {} and {}", show(root), earlier.name(), object.name());
                let finding = Finding::new(NAME, Error, root, headline)
                    .detail(origin(process, earlier))
                    .detail(origin(process, object))
                    .help(format!("build both users against one {family}"));
                drafts.push(finding.caused_by(Cause::Own(family.into())));
            }
        }
    }
    drafts
}

fn origin(process: &Process, object: &Rc<Mapped>) -> String {
    let loads_it = |index: usize| Rc::ptr_eq(&process.objects[index], object);
    let load = process.loads.iter().find(|load| load.found().is_some_and(loads_it));
    let user = &process.objects[load.map_or(0, |load| load.by)];
    format!("{} brings in {}", show(user.place()), show(object.place()))
}
