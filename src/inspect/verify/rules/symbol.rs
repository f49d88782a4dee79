use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::prelude::*;
use crate::format::report::some_of;
use crate::model::elf::{Import, Kind, Soname, VersionNeed};
use crate::model::host::glibc;
use crate::model::loader::{Mapped, Process, Request};
use crate::model::tree::{Binary, is_public_folder};

const NAME: &str = RuleId::Symbol.name();
/// Interpreters export these to whatever they load, however indirectly.
const FROM_INTERPRETERS: [&str; 3] = ["Py", "_Py", "napi_"];

pub const RULE: Rule = Rule {
    id: RuleId::Symbol,
    topic: Topic {
        name: NAME,
        finds: "an undefined symbol or symbol version that nothing loaded provides",
        why: "Libraries of two releases load together without complaint, and the program dies \
              when it first calls what is missing. Symbol versions are followed and weak symbols \
              passed over. Plugins take symbols from their host and are exempt: a plugin is a \
              library that nothing in the tree links, outside `lib` or without a `lib*` SONAME.",
        fix: "install the library from the release that its user was built against.",
    },
    check,
};

type Identity = (u64, u64);

fn provides(binary: &Binary, import: Import<'_>) -> bool {
    // What cannot be read is given the benefit of the doubt.
    match (binary.symbols(), &binary.elf) {
        (Ok(symbols), Ok(elf)) => symbols.provides(elf, import),
        _ => true,
    }
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    // With a library missing, its symbols are too; another rule has told that story.
    let is_whole = |process: &&Process| {
        process.loads.iter().all(|load| load.found().is_some() || load.request != Request::Linked)
    };
    let processes: Vec<&Process> =
        model.runs().iter().map(|run| &run.process).filter(is_whole).collect();
    let unbound = unbound_by_own_needs(&processes);
    let used: HashSet<Identity> =
        processes.iter().flat_map(|p| &p.objects[1..]).map(|o| o.binary.identity).collect();
    let programs: Vec<&Binary> =
        model.tree.objects().filter(|o| o.elf.kind == Kind::Program).map(|o| &**o.binary).collect();

    let mut drafts = Vec::new();
    let mut reported: HashSet<Identity> = HashSet::default();
    for process in processes {
        let is_opened = process.objects[0].elf().kind == Kind::Library;
        // Whoever opens a library has libc loaded.
        let libc =
            process.would_find(&model.loader, 0, &Soname::new("libc.so.6")).filter(|_| is_opened);
        for (index, object) in judged(process) {
            if reported.contains(&object.binary.identity) {
                continue;
            }
            let takes_from_host = index == 0
                && is_opened
                && (used.contains(&object.binary.identity) || is_plugin(object));
            let is_supplied = |import: &Import<'_>| {
                let is_hosts = || {
                    takes_from_host
                        || FROM_INTERPRETERS
                            .iter()
                            .any(|start| import.name.starts_with(start.as_bytes()))
                        || programs.iter().any(|program| provides(program, *import))
                };
                (is_opened && import.version.is_none() && is_hosts())
                    || import.version.is_some_and(|need| lacking(process, need).is_some())
                    || process
                        .objects
                        .iter()
                        .chain(&libc)
                        .any(|other| provides(&other.binary, *import))
            };
            let imports = &unbound[&key(process, index)];
            let missing: Vec<Import<'_>> =
                imports.iter().copied().filter(|import| !is_supplied(import)).collect();
            let before = drafts.len();
            drafts.extend(version_drafts(process, object));
            drafts.extend(symbol_draft(process, object, &missing));
            if drafts.len() > before {
                reported.insert(object.binary.identity);
            }
        }
    }
    drafts
}

fn judged(process: &Process) -> impl Iterator<Item = (usize, &Rc<Mapped>)> {
    process
        .objects
        .iter()
        .enumerate()
        .filter(|(_, object)| object.inside.is_some() && !glibc::includes(&object.name()))
}

fn own_needs(process: &Process, object: usize) -> impl Iterator<Item = &Binary> {
    process.objects[object]
        .elf()
        .needs
        .iter()
        .filter_map(|need| process.named(&need.name))
        .map(|found| &*found.binary)
}

fn key(process: &Process, object: usize) -> Vec<Identity> {
    [&*process.objects[object].binary]
        .into_iter()
        .chain(own_needs(process, object))
        .map(|b| b.identity)
        .collect()
}

/// A file's own needs supply nearly all its imports, and are the same in nearly every process.
fn unbound_by_own_needs<'a>(processes: &[&'a Process]) -> HashMap<Vec<Identity>, Vec<Import<'a>>> {
    let mut distinct: HashMap<Vec<Identity>, (&Binary, Vec<&Binary>)> = HashMap::default();
    for process in processes {
        for (index, object) in judged(process) {
            distinct
                .entry(key(process, index))
                .or_insert_with(|| (&object.binary, own_needs(process, index).collect()));
        }
    }
    let binaries: HashMap<Identity, &Binary> =
        distinct.values().map(|(own, _)| (own.identity, *own)).collect();
    binaries.into_par_iter().for_each(|(_, binary)| _ = binary.symbols());
    (distinct.into_par_iter())
        .map(|(key, (binary, needs))| {
            let own = binary.symbols().ok().zip(binary.elf.as_ref().ok());
            let imports = own.into_iter().flat_map(|(symbols, elf)| symbols.imports(elf));
            (
                key,
                imports
                    .filter(|import| !needs.iter().any(|need| provides(need, *import)))
                    .collect(),
            )
        })
        .collect()
}

fn is_plugin(library: &Mapped) -> bool {
    let is_ordinary =
        library.elf().soname.as_ref().is_some_and(|name| name.as_bytes().starts_with(b"lib"));
    !is_ordinary || !is_public_folder(paths::parent(library.place()))
}

/// The library that was asked for a version, if ld.so would stop for lack of it.
fn lacking<'a>(process: &'a Process, need: &VersionNeed) -> Option<&'a Mapped> {
    let library = process.named(&need.library)?;
    // A library that defines no versions draws only a warning, unless it has no version table at all.
    let is_excused = library.elf().versions.is_empty() && !library.elf().version_needs.is_empty();
    (!library.elf().defines_version(&need.name) && !is_excused).then_some(library)
}

fn version_drafts(process: &Process, object: &Mapped) -> Vec<Draft> {
    let is_ours = |need: &&VersionNeed| {
        let is_glibc_release =
            glibc::includes(&need.library) && glibc::release_of(&need.name).is_some();
        !need.is_weak && !is_glibc_release
    };
    let draft = |need: &VersionNeed| {
        let (user, library) = (show(object.place()), show(lacking(process, need)?.place()));
        let finding = Finding::new(
            NAME,
            Error,
            object.place(),
            format!("{user} needs version {} of {}", need.name, need.library),
        )
        .detail(format!("{library} is loaded for that name, and does not define it"))
        .help(format!("replace {library} with the release that {user} was built against"));
        Some(finding.caused_by(Cause::Own(library)))
    };
    object.elf().version_needs.iter().filter(is_ours).filter_map(draft).collect()
}

fn symbol_draft(process: &Process, object: &Mapped, missing: &[Import<'_>]) -> Option<Draft> {
    let user = show(object.place());
    if let Err(cause) = object.binary.symbols() {
        let finding = Finding::new(
            NAME,
            Error,
            object.place(),
            format!("the symbols of {user} cannot be read"),
        );
        return Some(finding.detail(cause).help("install it again").into());
    }
    let name = |import: &Import<'_>| {
        let version = import.version.map(|need| format!("@{}", need.name)).unwrap_or_default();
        format!("{}{version}", Soname::from_bytes(import.name))
    };
    let cause = Cause::Own(name(missing.first()?));
    let others =
        process.objects.iter().filter(|other| other.binary.identity != object.binary.identity);
    let others =
        others.filter(|other| !glibc::includes(&other.name())).map(|other| show(other.place()));
    let headline = format!(
        "{user} imports {}, which nothing loaded provides",
        some_of(missing.iter().map(name), 3)
    );
    let finding = Finding::new(NAME, Error, object.place(), headline)
        .detail(format!("loaded with it: {}", some_of(others.chain(["glibc".into()]), 6)))
        .help(format!(
            "install the libraries that {user} was built against, or link the one that it lacks"
        ));
    Some(finding.caused_by(cause))
}
