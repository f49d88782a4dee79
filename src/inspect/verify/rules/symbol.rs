use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::prelude::*;
use crate::format::prose::some_of;
use crate::model::elf::{Import, Kind, Soname, VersionNeed};
use crate::model::host::glibc;
use crate::model::loader::{Mapped, Process};
use crate::model::tree::{Binary, is_public_folder};

const ID: RuleId = RuleId::Symbol;
/// Interpreters export these to whatever they load, however indirectly.
const FROM_INTERPRETERS: [&str; 3] = ["Py", "_Py", "napi_"];

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "an undefined symbol or symbol version that nothing loaded provides",
        why: "Libraries of two releases load together without complaint, and the program dies \
              when it first calls what is missing. Symbol versions are followed and weak symbols \
              are ignored. A library that works only because its users link what it lacks is a \
              warning. Plugins take symbols from their host and are exempt: a plugin is a \
              library that nothing in the tree links, outside `lib` or without a `lib*` SONAME.",
        fix: "install the library from the release that its user was built against.",
    },
    check,
};

type Identity = (u64, u64);

fn check(model: &Model<'_>) -> Vec<Draft> {
    let processes: Vec<&Process> = model.runs().iter().map(|run| &run.process).collect();
    let unbound = unbound_by_own_needs(&processes);
    let used: HashSet<Identity> =
        processes.iter().flat_map(|p| &p.objects[1..]).map(|o| o.binary.identity).collect();
    let programs: Vec<&Binary> =
        model.tree.objects().filter(|o| o.elf.kind == Kind::Program).map(|o| &**o.binary).collect();

    let (mut drafts, mut warnings) = (Vec::new(), Vec::new());
    let mut reported: HashSet<Identity> = HashSet::default();
    for process in processes {
        let (is_opened, is_complete) =
            (process.objects[0].elf().kind == Kind::Library, process.is_complete());
        // Whoever opens a library has libc loaded.
        let libc =
            process.would_find(&model.loader, 0, &Soname::new("libc.so.6")).filter(|_| is_opened);
        for (index, object) in judged(process) {
            let identity = object.binary.identity;
            if reported.contains(&identity) {
                continue;
            }
            let is_root = index == 0 && is_opened;
            let is_supplied = |import: &Import<'_>| {
                let is_excused = match import.version {
                    Some(need) => {
                        !is_checked(model, process, need) || process.lacking(need).is_some()
                    }
                    // A library that is missing may have it.
                    None if !is_complete => true,
                    None => {
                        let is_from = |start: &&str| import.name.starts_with(start.as_bytes());
                        is_opened
                            && ((is_root && is_plugin(object))
                                || FROM_INTERPRETERS.iter().any(is_from)
                                || programs.iter().any(|program| program.provides(*import)))
                    }
                };
                is_excused
                    || process
                        .objects
                        .iter()
                        .chain(&libc)
                        .any(|other| other.binary.provides(*import))
            };
            let imports = unbound[&key(process, index)].iter().copied();
            let (borrowed, missing): (Vec<_>, Vec<_>) =
                imports.filter(|import| !is_supplied(import)).partition(|import| {
                    is_root && import.version.is_none() && used.contains(&identity)
                });
            let before = drafts.len();
            drafts.extend(version_drafts(model, process, object));
            drafts.extend(symbol_draft(process, object, &missing));
            if drafts.len() > before {
                reported.insert(identity);
            }
            warnings.extend(underlinked(object, &borrowed).map(|draft| (identity, draft)));
        }
    }
    warnings.retain(|(identity, _)| !reported.contains(identity));
    drafts.extend(warnings.into_iter().map(|(_, draft)| draft));
    drafts
}

/// Whether the library that a version is asked of is there, and is the one that would be used.
fn is_checked(model: &Model<'_>, process: &Process, need: &VersionNeed) -> bool {
    process
        .named(&need.library)
        .is_some_and(|library| library.inside.is_some() || !model.goes_by_tag())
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
    // Each table is read here, so that no thread below waits for one that another is reading.
    let binaries: HashMap<Identity, &Binary> =
        distinct.values().map(|(own, _)| (own.identity, *own)).collect();
    Vec::from_iter(binaries.into_values())
        .par_iter()
        .with_max_len(1)
        .for_each(|binary| _ = binary.symbols());
    Vec::from_iter(distinct)
        .into_par_iter()
        .with_max_len(1)
        .map(|(key, (binary, needs))| {
            let own = binary.symbols().ok().zip(binary.elf.as_ref().ok());
            let imports = own.into_iter().flat_map(|(symbols, elf)| symbols.imports(elf));
            let is_unbound = |import: &Import<'_>| !needs.iter().any(|need| need.provides(*import));
            (key, imports.filter(is_unbound).collect())
        })
        .collect()
}

fn is_plugin(library: &Mapped) -> bool {
    let is_ordinary =
        library.elf().soname.as_ref().is_some_and(|name| name.as_bytes().starts_with(b"lib"));
    !is_ordinary || !is_public_folder(paths::parent(library.place()))
}

/// One for each library that lacks versions.
fn version_drafts(model: &Model<'_>, process: &Process, object: &Mapped) -> Vec<Draft> {
    let is_lacking = |need: &&VersionNeed| {
        let is_glibcs = glibc::includes(&need.library) && glibc::is_public_version(&need.name);
        !need.is_weak
            && process.lacking(need).is_some()
            && !is_glibcs
            && is_checked(model, process, need)
    };
    let draft = |needs: &[VersionNeed]| {
        let lacking: Vec<&VersionNeed> = needs.iter().filter(is_lacking).collect();
        let loaded = process.lacking(lacking.first()?)?;
        let (user, library) = (show(object.place()), show(loaded.place()));
        let versions = some_of(lacking.iter().map(|need| &need.name), 4);
        let claim = format!("needs version {versions} of {}", lacking[0].library);
        let help = match loaded.inside.is_some() && !model.is(Profile::System) {
            true => format!("replace {library} with the release that {user} was built against"),
            false => format!(
                "build {user} against the host's release, or add a newer {} to {}",
                lacking[0].library,
                model.advice.place()
            ),
        };
        let finding = Finding::new(ID, Error, object.place(), format!("{user} {claim}"))
            .detail(format!("{library} is loaded for that name, and does not define it"));
        Some(finding.help(help).caused_by(Cause::Own(library)).claiming(claim))
    };
    object.elf().version_needs.chunk_by(|a, b| a.library == b.library).filter_map(draft).collect()
}

/// "f@V1, g, h and 4 more".
fn names(imports: &[Import<'_>]) -> String {
    some_of(imports, 3)
}

fn underlinked(library: &Mapped, imports: &[Import<'_>]) -> Option<Draft> {
    imports.first()?;
    let (path, names) = (show(library.place()), names(imports));
    let headline = format!("{path} imports {names}, and links no library that provides it");
    let finding = Finding::new(ID, Warning, library.place(), headline)
        .detail("it loads as part of its users in the tree; dlopen from another program fails")
        .help(format!("link {path} with -Wl,--no-undefined and the library that it lacks"));
    Some(finding.caused_by(Cause::Own(names)))
}

fn symbol_draft(process: &Process, object: &Mapped, missing: &[Import<'_>]) -> Option<Draft> {
    let user = show(object.place());
    if let Err(cause) = object.binary.symbols() {
        let headline = format!("the symbols of {user} cannot be read");
        let finding = Finding::new(ID, Error, object.place(), headline);
        return Some(finding.detail(cause).help("install it again").into());
    }
    missing.first()?;
    let cause = Cause::Own(names(missing));
    let others =
        process.objects.iter().filter(|other| other.binary.identity != object.binary.identity);
    let others =
        others.filter(|other| !glibc::includes(&other.name())).map(|other| show(other.place()));
    let headline = format!("{user} imports {}, which nothing loaded provides", names(missing));
    let finding = Finding::new(ID, Error, object.place(), headline)
        .detail(format!("loaded with it: {}", some_of(others.chain(["glibc".into()]), 6)))
        .help(format!(
            "install the libraries that {user} was built against, or link the one that it lacks"
        ));
    Some(finding.caused_by(cause))
}
