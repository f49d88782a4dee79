use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::prelude::*;
use crate::format::prose::some_of;
use crate::inspect::verify::plugins::{self, Plugins, Source};
use crate::model::elf::{Import, Kind, Soname, VersionNeed};
use crate::model::host::glibc;
use crate::model::loader::{Mapped, Process};
use crate::model::tree::Binary;
use crate::report::Severity;

const ID: RuleId = RuleId::Symbol;
/// Interpreters export these to whatever they load, however indirectly.
const FROM_INTERPRETERS: [&str; 3] = ["Py", "_Py", "napi_"];
/// Whoever opens a library has the first of these loaded, and an interpreter has them all.
const IN_OPENERS: [&str; 6] =
    ["libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1"];

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "an undefined symbol or symbol version that nothing loaded provides",
        why: "Libraries of two releases load together without complaint, and the program dies \
              when it first calls what is missing. Symbol versions are followed and weak symbols \
              are ignored. A library that works only because its users link what it lacks is a \
              warning. The host's libraries are bound too, since they get the tree's copies of what \
              they need. A plugin is a library that nothing in the tree links, outside `lib` or \
              without a `lib*` SONAME. It may take symbols from its host, but not one that is named \
              like those of a library that it links. For a Python module, any other that is not \
              Python's is a warning.",
        fix: "install the library from the release that its user was built against.",
    },
    check,
};

type Identity = (u64, u64);

/// What comes of an import that none of the file's own needs provides.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Supplied,
    /// Only the library's users in the tree bring it.
    Borrowed,
    /// A Python module's, which another package may bring.
    Doubtful,
    Missing,
}

struct Binder<'a> {
    /// The files that some other file loads.
    used: HashSet<Identity>,
    programs: Vec<&'a Binary>,
    plugins: Plugins<'a>,
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let processes: Vec<&Process> = model.runs().iter().map(|run| &run.process).collect();
    let unbound = unbound_by_own_needs(model, &processes);
    let programs = model.tree.objects().filter(|object| object.elf.kind == Kind::Program);
    let binder = Binder {
        used: processes.iter().flat_map(|p| &p.objects[1..]).map(|o| o.binary.identity).collect(),
        programs: programs.map(|object| &**object.binary).collect(),
        plugins: Plugins::new(model.tree, model.rocm.map(|rocm| rocm.tree())),
    };

    let (mut drafts, mut warnings) = (Vec::new(), Vec::new());
    let mut reported: HashSet<Identity> = HashSet::default();
    for process in processes {
        for (index, object) in judged(model, process) {
            let identity = object.binary.identity;
            if reported.contains(&identity) {
                continue;
            }
            let imports = unbound[&key(process, index)].iter();
            let fates: Vec<_> = imports
                .map(|import| (*import, binder.fate(model, process, index, *import)))
                .collect();
            let with = |wanted: Fate| -> Vec<Import<'_>> {
                fates
                    .iter()
                    .filter(|(_, fate)| *fate == wanted)
                    .map(|(import, _)| *import)
                    .collect()
            };
            let mut own = version_drafts(model, process, object);
            own.extend(symbol_draft(process, object, Error, &with(Fate::Missing)));
            if !own.is_empty() {
                reported.insert(identity);
            }
            drafts.extend(own.into_iter().map(|draft| of_tree(draft, process, object)));
            let doubtful = symbol_draft(process, object, Warning, &with(Fate::Doubtful));
            let lesser = underlinked(object, &with(Fate::Borrowed)).into_iter().chain(doubtful);
            warnings.extend(lesser.map(|draft| (identity, draft)));
        }
    }
    warnings.retain(|(identity, _)| !reported.contains(identity));
    drafts.extend(warnings.into_iter().map(|(_, draft)| draft));
    drafts
}

impl Binder<'_> {
    fn fate(&self, model: &Model<'_>, process: &Process, index: usize, import: Import<'_>) -> Fate {
        let root = &process.objects[0];
        let is_opened = root.elf().kind == Kind::Library;
        let is_excused = match import.version {
            Some(need) => !is_checked(model, process, need) || process.lacking(need).is_some(),
            None => {
                let is_from = |start: &&str| import.name.starts_with(start.as_bytes());
                // A library that is missing may have it.
                !process.is_complete() || (is_opened && FROM_INTERPRETERS.iter().any(is_from))
            }
        };
        if is_excused || process.objects.iter().any(|other| other.binary.provides(import)) {
            return Fate::Supplied;
        }
        if !is_opened {
            return Fate::Missing;
        }
        let is_plugin = plugins::is_plugin(root);
        let is_in = |name: &&str| {
            let found = process.would_find(&model.loader, 0, &Soname::new(name));
            found.is_some_and(|library| library.binary.provides(import))
        };
        let in_opener = &IN_OPENERS[..if is_plugin { IN_OPENERS.len() } else { 1 }];
        let is_supplied = || {
            in_opener.iter().any(is_in)
                || (import.version.is_none()
                    && self.programs.iter().any(|own| own.provides(import)))
        };
        let user = &process.objects[index];
        let fate = match user.inside.is_some() && import.version.is_none() {
            true if is_plugin => match self.plugins.source(process, user, import) {
                Source::Host => return Fate::Supplied,
                Source::LinkedLibrary => Fate::Missing,
                Source::Unknown => Fate::Doubtful,
            },
            true if index == 0 && self.used.contains(&root.binary.identity) => Fate::Borrowed,
            _ => Fate::Missing,
        };
        if is_supplied() { Fate::Supplied } else { fate }
    }
}

/// Files the fault of a host's library under the tree's file that it is given, or that loads it.
fn of_tree(mut draft: Draft, process: &Process, object: &Mapped) -> Draft {
    if object.inside.is_some() {
        return draft;
    }
    let root = process.objects[0].place();
    let mut needs = object.elf().needs.iter().filter_map(|need| process.named(&need.name));
    let given = needs.find_map(|library| library.inside.as_deref());
    let name = object.name();
    if object.in_rocm.is_some() {
        draft.finding.path = root.into();
        draft.finding.help = match given.map(show) {
            Some(own) => format!("ship a newer {own}, or leave it out"),
            None => format!("use a ROCm whose {name} loads on this host"),
        };
        draft.finding = draft.finding.about(root, "loads that file");
        return draft;
    }
    draft.finding.path = given.unwrap_or(root).into();
    draft.finding.help = match given.map(show) {
        Some(own) => format!("ship a newer {own}, or take it and {name} from the same place"),
        None => format!("repair {name} on the host, or ship it with the tree"),
    };
    draft.finding = draft.finding.about(root, "loads it from the host");
    draft.symptom_of([Cause::FromHost(name)])
}

/// Whether the library that a version is asked of is there, and is the one that would be used.
fn is_checked(model: &Model<'_>, process: &Process, need: &VersionNeed) -> bool {
    process.named(&need.library).is_some_and(|library| is_given(library) || !model.goes_by_tag())
}

/// Whether it is the same file on every host.
fn is_given(object: &Mapped) -> bool {
    object.inside.is_some() || object.in_rocm.is_some()
}

/// glibc binds to itself. A wheel's tag stands for another machine's libraries than these.
fn judged<'a>(model: &Model<'_>, process: &'a Process) -> Vec<(usize, &'a Rc<Mapped>)> {
    let is_judged = |(_, object): &(usize, &Rc<Mapped>)| {
        let is_known = || !model.goes_by_tag() && object.binary.disk.is_some();
        (is_given(object) || is_known()) && !glibc::includes(&object.name())
    };
    process.objects.iter().enumerate().filter(is_judged).collect()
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
fn unbound_by_own_needs<'a>(
    model: &Model<'_>,
    processes: &[&'a Process],
) -> HashMap<Vec<Identity>, Vec<Import<'a>>> {
    let mut distinct: HashMap<Vec<Identity>, (&Binary, Vec<&Binary>)> = HashMap::default();
    for process in processes {
        for (index, object) in judged(model, process) {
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

/// One for each library that lacks versions.
fn version_drafts(model: &Model<'_>, process: &Process, object: &Mapped) -> Vec<Draft> {
    let is_lacking = |need: &&VersionNeed| {
        // The rule `glibc` reports these, but reads no file of another ROCm.
        let is_glibcs = glibc::includes(&need.library)
            && glibc::is_public_version(&need.name)
            && object.in_rocm.is_none();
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
            _ if loaded.in_rocm.is_some() => {
                format!("build it against {library}, or use the ROCm that it was built with")
            }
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

fn symbol_draft(
    process: &Process,
    object: &Mapped,
    severity: Severity,
    missing: &[Import<'_>],
) -> Option<Draft> {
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
    let finding = Finding::new(ID, severity, object.place(), headline)
        .detail(format!("loaded with it: {}", some_of(others.chain(["glibc".into()]), 6)))
        .help(format!(
            "install the libraries that {user} was built against, or link the one that it lacks"
        ));
    Some(finding.caused_by(cause))
}
