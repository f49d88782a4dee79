use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::prelude::*;
use crate::model::elf::Soname;
use crate::model::loader::Cache;
use crate::model::manifest::Policy;
use crate::model::rocm::{self, FACTS};
use crate::report::RuleId;

const ID: TopicId = TopicId::Rule(RuleId::HostRocm);

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "every ROCm of the host, and each way in which it could get into a job",
        why: "A library that a tree lacks is found in the host's ROCm through `ld.so.cache`, and the \
              job tests a mixture of two releases. Installs are looked for under `/opt`, in \
              `ld.so.cache` and the default folders, on `PATH` and `LD_LIBRARY_PATH`, and where \
              `ROCM_PATH` points. With a PREFIX, a load that would really end there is an error.",
        fix: "run jobs under `stage run`, and mend what `stage verify` finds in the tree.",
    },
    run,
};

#[derive(Default)]
struct Ways {
    /// Searched after the tree, so they matter only for a missing library.
    fallbacks: Vec<String>,
    /// Variables, which can come before the tree.
    variables: Vec<String>,
}

fn run(machine: &Machine<'_>) -> Outcome {
    let installs = installs(machine);
    let mut findings = machine.verify(RuleId::HostRocm, Policy::default());
    let mut names = Vec::new();
    for (root, ways) in &installs {
        let release = machine.host.text(root.join(rocm::RELEASE_FILE));
        let name = match release.lines().next() {
            Some(release) => format!("{} ({})", show(root), show(release)),
            None => show(root),
        };
        // With a tree, real loads from the host were reported above, so this is only a note.
        let may_fall_through = machine.tree.is_none() && !ways.fallbacks.is_empty();
        let severity = if may_fall_through || !ways.variables.is_empty() { Warning } else { Note };
        let finding = Finding::new(ID, severity, root, format!("the host has a ROCm in {name}"));
        let lines: Vec<&String> = ways.variables.iter().chain(&ways.fallbacks).collect();
        let finding = match lines.is_empty() {
            true => finding
                .detail("it is on no search path, but clang and CMake packages look in /opt/rocm"),
            false => lines.into_iter().fold(finding, Finding::detail),
        };
        let help = "run jobs with `stage run PREFIX -- COMMAND`; --isolate also hides /opt/rocm*";
        findings.push(finding.help(help));
        names.push(name);
    }
    let mut summary = if names.is_empty() { "none".into() } else { names.join(", ") };
    if let Err(error) = machine.host.list("/opt") {
        summary += &format!("; /opt was not checked: {}", show(error.message()));
    }
    (summary, findings)
}

/// Each ROCm but the tree, by its real root.
fn installs(machine: &Machine<'_>) -> BTreeMap<PathBuf, Ways> {
    let (host, others) = (machine.host, &machine.others);
    let foreign = |path: &Path| host.real(path).filter(|real| !others.is_own(real));
    let roots = others.installs.iter().chain(&others.named).filter_map(|root| foreign(root));
    let present = roots.filter(|root| !host.list(root).is_ok_and(|entries| entries.is_empty()));
    let mut found: BTreeMap<PathBuf, Ways> = present.map(|root| (root, Ways::default())).collect();
    let known: Vec<PathBuf> = found.keys().cloned().collect();
    let root_of = |file: &Path| {
        let real = foreign(file)?;
        let holder = known.iter().find(|root| real.starts_with(root)).map(PathBuf::as_path);
        let is_inner = |part: &&Path| ["bin", "lib", "lib64"].contains(&paths::name(part));
        let above = || real.ancestors().find(is_inner).map(paths::parent);
        Some(holder.or_else(above).unwrap_or(paths::parent(&real)).to_owned())
    };
    let mut add = |way: &str, is_variable: bool, files: Vec<PathBuf>| {
        let mut by_root: HashMap<PathBuf, Vec<String>> = HashMap::default();
        for file in files {
            let name = Soname::of_file(&file).stem().to_owned();
            let Some(names) = root_of(&file).map(|root| by_root.entry(root).or_default()) else {
                continue;
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        for (root, names) in by_root {
            let ways = found.entry(root).or_default();
            let lines = if is_variable { &mut ways.variables } else { &mut ways.fallbacks };
            lines.push(format!("{way} leads to its {}", some_of(names.iter().map(show), 3)));
        }
    };

    let cache = Cache::parse(&host.cache, &host.glibc);
    let cached = cache.paths().filter(|path| rocm::is_library(&Soname::of_file(path)));
    add("ld.so.cache", false, cached.map(Path::to_owned).collect());
    let defaults = host.glibc.default_folders.iter().flat_map(|folder| others.libraries_in(folder));
    add("a default folder of ld.so", false, defaults.collect());
    let folders = |name| machine.entries(name).into_iter().filter(|folder| folder.is_absolute());
    let libraries = folders("LD_LIBRARY_PATH").flat_map(|folder| others.libraries_in(folder));
    add("LD_LIBRARY_PATH", true, libraries.collect());
    let programs = folders("PATH").flat_map(|folder| {
        // In a ROCm's own folder, plain clang is ROCm's too.
        let plain = FACTS.compilers.iter().filter(move |_| others.holds(folder));
        FACTS.rocm_compilers.iter().chain(plain).map(move |name| folder.join(name))
    });
    add("PATH", true, programs.collect());
    found
}
