use std::cell::LazyCell;
use std::path::PathBuf;

use super::prelude::*;
use crate::inspect::verify::references::headers;
use crate::model::elf::Soname;
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Object, Tree, is_named_like_a_library, is_public_folder};
use crate::sys::follow::Dead;

const ID: RuleId = RuleId::LinkerName;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a tree in which linking with `-lamdhip64` or another ROCm library would fail",
        why: "The linker looks for `libamdhip64.so`, with no version. Without it the link fails, \
              or takes the host's library. A library needs the name if the tree has its main \
              header, and HIP's own do if it has HIP headers or a compiler.",
        fix: "`stage fix` makes the link.",
    },
    check,
};

/// Each library that lacks its unversioned name, and that name's path.
fn missing(tree: &Tree) -> Vec<(Object<'_>, PathBuf)> {
    let is_for_hip =
        LazyCell::new(|| rocm::headers(tree).or_else(|| rocm::compiler(tree)).is_some());
    let is_linked = |library: &Object<'_>| {
        has_own_header(tree, *library) || (is_of_hip(&library.name()) && *is_for_hip)
    };
    tree.libraries()
        .filter(|library| rocm::is_library(&library.name()))
        .filter(|library| is_named_like_a_library(&tree.by_soname(*library)))
        .map(|library| {
            (library, paths::parent(library.path).join(format!("{}.so", library.name().stem())))
        })
        .filter(|(library, link)| !tree.has(link) && is_linked(library))
        .collect()
}

fn is_of_hip(name: &Soname) -> bool {
    FACTS.linked.iter().any(|stem| stem == name.stem())
}

/// `rocblas/rocblas.h` for `lib/librocblas`, and `hsa/hsa.h` for `lib/libhsa-runtime64`.
fn has_own_header(tree: &Tree, library: Object<'_>) -> bool {
    let name = library.name();
    let own = name.stem().trim_start_matches("lib").to_lowercase();
    let own = own.split_once('-').filter(|_| is_of_hip(&name)).map_or(&*own, |(first, _)| first);
    is_public_folder(paths::parent(library.path))
        && headers::ROOTS.iter().any(|root| tree.has(format!("{root}/{own}/{own}.h")))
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
        let sign = match has_own_header(model.tree, library) {
            true => "its header",
            false => "HIP headers or a compiler",
        };
        Finding::new(ID, Error, &link, headline)
            .detail(format!("the tree has {sign}, so programs are linked against it"))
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
