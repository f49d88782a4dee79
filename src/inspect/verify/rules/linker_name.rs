use std::path::PathBuf;

use super::prelude::*;
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Object, Tree, is_named_like_a_library};
use crate::sys::follow::Dead;

const ID: RuleId = RuleId::LinkerName;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a tree in which linking with `-lamdhip64` or another ROCm library would fail",
        why: "The linker looks for `libamdhip64.so`, with no version. Without it the link fails, \
              or takes the host's library. Only a tree with HIP headers or a compiler needs the name.",
        fix: "`stage fix` makes the link.",
    },
    check,
};

/// Each library that lacks its unversioned name, and that name's path.
fn missing(tree: &Tree) -> Vec<(Object<'_>, PathBuf)> {
    let linked = tree
        .libraries()
        .filter(|library| FACTS.linked.iter().any(|stem| stem == library.name().stem()))
        .filter(|library| is_named_like_a_library(&tree.by_soname(*library)));
    let mut missing: Vec<_> = linked
        .map(|library| {
            (library, paths::parent(library.path).join(format!("{}.so", library.name().stem())))
        })
        .filter(|(_, link)| !tree.has(link))
        .collect();
    if !missing.is_empty() && rocm::headers(tree).or_else(|| rocm::compiler(tree)).is_none() {
        missing.clear();
    }
    missing
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let draft = |(library, link): (Object<'_>, PathBuf)| {
        let name = library.name();
        let headline =
            format!("-l{} would fail: {} is missing", &name.stem()["lib".len()..], show(&link));
        let words = paths::quote_all([name.as_path(), &link]);
        let dead_end = match model.tree.resolve(&link) {
            Err(Dead::Missing(missing)) => Some(Cause::DeadLink(missing)),
            _ => None,
        };
        Finding::new(ID, Error, &link, headline)
            .detail("the tree has HIP headers or a compiler, so programs are linked against it")
            .help(format!("run `stage fix`, or in the prefix: ln -s {words}"))
            .caused_by(Cause::Own(show(&link)))
            .symptom_of(dead_end)
    };
    missing(model.tree).into_iter().map(draft).collect()
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: add_links };

fn add_links(plan: &mut Plan<'_>) {
    let links =
        missing(&plan.tree).into_iter().map(|(library, link)| (link, plan.tree.by_soname(library)));
    for (link, library) in links.collect::<Vec<_>>() {
        if !plan.tree.has(&link) {
            plan.link(&link, &library);
        }
    }
}
