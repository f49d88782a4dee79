use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::mixed_versions;
use super::prelude::*;
use crate::format::prose::some_of;
use crate::model::elf::{Image, Import, Kind, Soname, Symbols, VersionNeed, is_wheel_hash};
use crate::model::host::glibc;
use crate::model::loader::{Mapped, Process, Request};

const ID: RuleId = RuleId::Interposed;
/// If half of a file's functions are another's too, so is one of this many, but for 1 in 65,000.
const SAMPLE_SIZE: usize = 16;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library whose calls to its own functions go to another copy of it",
        why: "ld.so binds each call to the first file of the process that has the name. A bundled \
              zstd with a name and symbol versions of its own still calls into a system zstd that \
              was loaded first, and two releases then work on one structure. A file counts as a \
              copy if half of the functions of one are in the other. Preloaded libraries, wrappers \
              and identical files are left alone. It is a warning, since equal releases get along.",
        fix: "link the library with `-Wl,-Bsymbolic`, or have the process load only one copy.",
    },
    check,
};

type Identity = (u64, u64);

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut samples: HashMap<Identity, Option<Rc<Sampled<'_>>>> = HashMap::default();
    let mut compared: HashSet<(Identity, Identity)> = HashSet::default();
    let mut drafts = Vec::new();
    for process in model.runs().iter().map(|run| &run.process) {
        let mut earlier: Vec<Rc<Sampled<'_>>> = Vec::new();
        let global = global_count(process);
        for (index, object) in process.objects.iter().enumerate() {
            let identity = object.binary.identity;
            let sampled =
                samples.entry(identity).or_insert_with(|| Sampled::new(object).map(Rc::new));
            let Some(own) = sampled.clone() else { continue };
            let rivals = earlier.iter().filter(|first| {
                let inside = [first.object, &**object].map(|file| file.inside.is_some());
                let is_ours =
                    inside == [true; 2] || (inside.contains(&true) && !model.goes_by_tag());
                is_ours && compared.insert((first.object.binary.identity, identity))
            });
            let mut copies = rivals.filter(|first| is_other_copy(model, first, &own));
            drafts.extend(copies.find_map(|first| draft(process, first.object, object)));
            let is_preloaded = || {
                let mut preloads = process.loads.iter().filter(|l| l.request == Request::Preload);
                preloads.any(|load| load.found() == Some(index))
            };
            if index < global && (model.host.preloads.is_empty() || !is_preloaded()) {
                earlier.push(own);
            }
        }
    }
    drafts
}

/// How many objects are there from the start. One that is opened later hides its names from others.
fn global_count(process: &Process) -> usize {
    let at_start = process.loads.iter().take_while(|load| load.request != Request::Dlopen);
    at_start.filter_map(|load| load.found()).max().unwrap_or(0) + 1
}

struct Sampled<'a> {
    object: &'a Mapped,
    symbols: &'a Symbols,
    sample: Vec<&'a [u8]>,
}

impl<'a> Sampled<'a> {
    fn new(object: &'a Mapped) -> Option<Self> {
        let symbols =
            (!glibc::includes(&object.name())).then(|| object.binary.symbols().ok())??;
        let sample: Vec<_> = symbols.functions().take(SAMPLE_SIZE).collect();
        (!sample.is_empty()).then_some(Self { object, symbols, sample })
    }

    fn is_half_in(&self, other: &Self) -> bool {
        let is_shared = |name: &&[u8]| other.symbols.defines(name);
        self.sample.iter().any(is_shared)
            && 2 * self.symbols.functions().filter(is_shared).count()
                >= self.symbols.functions().count()
    }
}

fn is_other_copy(model: &Model<'_>, first: &Sampled<'_>, later: &Sampled<'_>) -> bool {
    let (one, other) = (first.object, later.object);
    let may_wrap = || {
        one.elf().kind == Kind::Program
            || first.symbols.imports(one.elf()).any(|import| import.name == b"dlsym")
    };
    // A program that overrides one hook of a small library holds no copy of it.
    let is_hook = one.elf().kind == Kind::Program && later.sample.len() < SAMPLE_SIZE;
    let is_forwarded = || {
        one.elf().kind == Kind::Library
            && (one.elf().links(&other.name()) || other.elf().links(&one.name()))
    };
    let is_identical = || {
        let disks = one.binary.disk.as_ref().zip(other.binary.disk.as_ref());
        disks.is_some_and(|(one, other)| model.tree.same_bytes(one, other))
    };
    (later.is_half_in(first) || (first.is_half_in(later) && !may_wrap()))
        && !is_hook
        && !is_forwarded()
        && !are_grafted_twins(one, other)
        && !mixed_versions::clash(&one.name(), &other.name())
        && !is_identical()
}

/// auditwheel brings one runtime into a wheel twice, and their common symbol versions promise one ABI.
fn are_grafted_twins(one: &Mapped, other: &Mapped) -> bool {
    let is_grafted = |file: &Mapped| {
        file.name().stem().rsplit_once('-').is_some_and(|(_, end)| is_wheel_hash(end))
    };
    let is_common = |name: &String| one.elf().versions.iter().any(|(_, own)| own == name);
    is_grafted(one) && is_grafted(other) && other.elf().versions.iter().any(|own| is_common(&own.1))
}

fn draft(process: &Process, first: &Mapped, library: &Mapped) -> Option<Draft> {
    // The rule `symbol` reports a table that cannot be read.
    let calls = Image::open(library.binary.disk.as_ref()?).ok()?.own_calls().ok()?;
    let goes_astray = |(name, index): &&(Soname, u16)| {
        let defined = library.elf().versions.iter().find(|(own, _)| own == index);
        let version = defined.map(|(index, name)| VersionNeed {
            library: library.name(),
            name: name.clone(),
            is_weak: false,
            index: *index,
        });
        first.binary.provides(Import { name: name.as_bytes(), version: version.as_ref() })
    };
    let astray: Vec<&Soname> = calls.iter().filter(goes_astray).map(|(name, _)| name).collect();
    astray.first()?;
    let (own, other) = (show(library.place()), show(first.place()));
    let (path, help) = match &library.inside {
        Some(path) => (&**path, format!("link {own} with -Wl,-Bsymbolic, or load only one copy")),
        None => (
            first.place(),
            format!("hide or rename these functions in {other}, or load only one copy"),
        ),
    };
    let finding =
        Finding::new(ID, Warning, path, format!("the calls of {own} to itself go to {other}"))
            .about(process.objects[0].place(), "loads both, and that one comes first")
            .detail(format!("they are: {}", some_of(astray, 3)))
            .help(help);
    let from_host = [first, library].into_iter().filter(|file| file.inside.is_none());
    let draft = finding.caused_by(Cause::Own(own)).claiming(other);
    Some(draft.symptom_of(from_host.map(|file| Cause::FromHost(file.name()))))
}
