use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::prelude::*;
use crate::inspect::verify::survey;
use crate::model::elf::Soname;
use crate::model::host::{View, glibc};
use crate::model::loader::Loader;
use crate::model::rocm::FACTS;
use crate::model::tree::Tree;
use crate::report::RuleId;
use crate::runner::doctor::needs;

const ID: TopicId = TopicId::Check("system-libs");

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a library that the tree needs from the host, and the host lacks or has too old",
        why: "The build machine has libnuma; the runner may not. Without a PREFIX, the libraries \
              that a ROCm built from source usually needs are looked for, and a missing one is a \
              note.",
        fix: "install the package that the finding names, or add the library to the stack.",
    },
    run,
};

fn run(machine: &Machine<'_>) -> Outcome {
    let loader = Loader::new(View::new(machine.host, machine.tree.as_ref(), Vec::new()));
    match &machine.tree {
        Some(tree) => for_tree(machine, tree, &loader),
        None => usual(machine, &loader),
    }
}

fn usual(machine: &Machine<'_>, loader: &Loader<'_>) -> Outcome {
    let host = machine.host;
    let is_there = |name: &str| {
        let in_defaults = host.glibc.default_folders.iter().map(|folder| folder.join(name));
        let in_variable =
            machine.entries("LD_LIBRARY_PATH").into_iter().map(|folder| folder.join(name));
        let cached = loader.cache.find(name.as_bytes()).map(PathBuf::from);
        in_defaults.chain(in_variable).chain(cached).any(|path| host.real(path).is_some())
    };
    let (there, missing): (Vec<_>, Vec<_>) =
        FACTS.system_libraries.iter().partition(|library| is_there(&library.name));
    let finding = (!missing.is_empty()).then(|| {
        let names = some_of(missing.iter().map(|library| &library.name), usize::MAX);
        let mut packages: Vec<_> =
            missing.iter().map(|library| (&*library.apt, &*library.dnf)).collect();
        packages.dedup();
        Finding::new(ID, Note, "", format!("this machine lacks {names}"))
            .detail(
                "a tree built from source needs these; `stage doctor PREFIX` tells for one tree",
            )
            .help(machine.install(&packages))
    });
    let all = FACTS.system_libraries.len();
    (format!("{} of the {all} that ROCm usually needs", there.len()), finding.into_iter().collect())
}

fn for_tree(machine: &Machine<'_>, tree: &Tree, loader: &Loader<'_>) -> Outcome {
    let policy = &machine.policy;
    let mut taken = BTreeSet::new();
    let mut faults: BTreeMap<Soname, (PathBuf, String)> = BTreeMap::new();
    for run in survey::runs(tree, loader, &survey::opens(tree)) {
        let from_host = run.process.objects.iter().filter(|object| object.inside.is_none());
        taken.extend(from_host.map(|object| object.name()).filter(|name| !glibc::includes(name)));
        for unmet in needs::missing(&run).chain(needs::too_old(&run)) {
            if unmet.rule != RuleId::Glibc && !unmet.is_excused(policy) {
                faults.entry(unmet.library).or_insert((unmet.user, unmet.fault));
            }
        }
    }
    let finding = |(name, (user, what)): (Soname, (PathBuf, String))| {
        let help = match FACTS.system_library(&name) {
            Some(library) => machine.install(&[(&library.apt, &library.dnf)]),
            None => {
                "run `stage verify`, which says whether the tree or the host should have it".into()
            }
        };
        Finding::new(ID, Error, &user, format!("{name} {what}"))
            .detail(format!("{} needs it", show(&user)))
            .help(help)
    };
    let names = ["glibc".into()].into_iter().chain(taken.iter().map(Soname::to_string));
    (
        format!("the tree takes from the host: {}", some_of(names, 12)),
        faults.into_iter().map(finding).collect(),
    )
}
