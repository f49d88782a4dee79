//! Whether a tree can make and run `amdgcnspirv`, read from its files and `recipes/spirv.toml`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::elf::{Image, Soname};
use crate::model::gpu_code::{Entry, Runtime};
use crate::model::rocm::clang::Clang;
use crate::model::rocm::{self, GpuTarget};
use crate::model::tree::Tree;
use crate::report::{Finding, Severity, TopicId};
use crate::sys::files;
use crate::sys::paths::show;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    clang: KnownClang,
    pub comgr: KnownComgr,
    failures: Vec<KnownFailure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct KnownClang {
    backend_from: u32,
    linker: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownComgr {
    first_major: u32,
    pub data_kind: u32,
    routes: Vec<Route>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    name: String,
    actions: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownFailure {
    says: Vec<String>,
    fault: String,
    help: String,
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../recipes/spirv.toml")).expect("recipes/spirv.toml is valid")
});

/// A file of a tree that keeps it from making or running SPIR-V.
pub struct Obstacle {
    file: PathBuf,
    /// Follows the file's path in a sentence.
    fault: String,
    help: String,
}

impl Obstacle {
    pub fn finding(&self, rule: impl Into<TopicId>) -> Finding {
        let Self { file, fault, help } = self;
        let headline = format!("the tree cannot do {}: {} {fault}", GpuTarget::SPIRV, show(file));
        Finding::new(rule, Severity::Error, file, headline).help(help)
    }
}

/// The runtime's come first, since a translator for clang would be of no use beside them.
pub fn obstacle(tree: &Tree) -> Option<Obstacle> {
    runtime_obstacle(tree).or_else(|| missing_program(tree))
}

/// A HIP that never chooses SPIR-V, or else a comgr that cannot compile it.
pub fn runtime_obstacle(tree: &Tree) -> Option<Obstacle> {
    obstacle_in(&Runtime::of(tree))
}

pub fn obstacle_in(runtime: &Runtime<'_>) -> Option<Obstacle> {
    let code = Entry { target: GpuTarget::SPIRV.into(), ..Entry::default() };
    let refusal = runtime.refusals(&code, GpuTarget::SPIRV).into_iter().next()?;
    let (fault, help) = (refusal.fault.into(), refusal.help.into());
    Some(Obstacle { file: runtime.name(refusal.library), fault, help })
}

/// A clang that would have to take its translator, or the linker before it, from the host's `PATH`.
pub fn missing_program(tree: &Tree) -> Option<Obstacle> {
    let clang = Clang::find(tree)?;
    let major = clang.major().filter(|major| *major < FACTS.clang.backend_from)?;
    let places = &rocm::FACTS.places;
    let is_there = |name: &str| {
        let mut folders = places.clang.iter().map(PathBuf::as_path).chain(clang.program.parent());
        folders.any(|folder| {
            let found = tree.resolve(&folder.join(name));
            found.is_ok_and(|(real, _)| files::is_executable(&tree.disk(&real)))
        })
    };
    // Only AMD's clang starts the translator by AMD's name.
    let is_started = |name: &String| {
        (is_there(name) || is_there(&format!("{name}-{major}"))) && clang.knows(name)
    };
    let (lacks, name) = if !places.translator.iter().any(is_started) {
        ("SPIR-V translator", format!("llvm-spirv-{major}"))
    } else if !is_there(&FACTS.clang.linker) {
        ("bitcode linker", FACTS.clang.linker.clone())
    } else {
        return None;
    };
    Some(Obstacle {
        fault: format!("has no {lacks} to start"),
        help: format!("put {name} beside it, or build for the GPU itself"),
        file: clang.program,
    })
}

/// The actions that take SPIR-V to a code object in the comgr at `disk`, or what it is instead.
pub fn actions(disk: &Path) -> Result<&'static [u32], &'static str> {
    let major = Soname::of_file(disk).major().and_then(|digits| digits.parse::<u32>().ok());
    let holds = |text: &str| {
        let found = Image::open(disk).and_then(|image| image.constants_from(text));
        found.is_ok_and(|found| !found.is_empty())
    };
    let is_recent = major.is_none_or(|own| own >= FACTS.comgr.first_major);
    match FACTS.comgr.routes.iter().find(|route| is_recent && holds(&route.name)) {
        None => Err("does not take SPIR-V"),
        Some(_) if rocm::comgr_lacks_spirv(disk) => Err("was built without SPIR-V"),
        Some(route) => Ok(&route.actions),
    }
}

/// Why a comgr made no code object from a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub comgr: PathBuf,
    /// Follows comgr's path in a sentence.
    pub fault: &'static str,
    pub help: &'static str,
}

/// `output` is what the comgr in the file `disk` printed as it failed.
pub fn diagnose(disk: &Path, output: &str) -> Diagnosis {
    let is_said = |known: &&KnownFailure| known.says.iter().any(|words| output.contains(words));
    let (fault, help) = match (actions(disk), FACTS.failures.iter().find(is_said)) {
        (Err(fault), _) => (fault, "use a comgr that was built with the SPIR-V translator"),
        (Ok(_), Some(known)) => (&*known.fault, &*known.help),
        (Ok(_), None) => (
            "takes SPIR-V, and failed on this module",
            "`stage run --dump DIR` keeps it and the log",
        ),
    };
    Diagnosis { comgr: disk.into(), fault, help }
}
