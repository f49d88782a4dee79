//! What `recipes/rocm.toml` says.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;

use super::runner;
use crate::format::pattern::Pattern;
use crate::model::elf::Soname;

/// Where an install of AMD's states its release.
pub const RELEASE_FILE: &str = ".info/version";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    pub libraries: Vec<String>,
    pub(super) bundled_prefix: String,
    pub probed: Vec<String>,
    pub never_opened: Vec<String>,
    pub linked: Vec<String>,
    pub rocm_compilers: Vec<String>,
    pub(super) headers: Vec<PathBuf>,
    pub compilers: Vec<String>,
    pub install: Install,
    pub build: Build,
    pub headers_and_packages: HeadersAndPackages,
    pub bitcode: Bitcode,
    pub clang: KnownClang,
    pub(super) comgr: Comgr,
    pub(super) generic_targets: BTreeMap<String, Vec<String>>,
    pub(super) steppings: BTreeMap<String, Stepping>,
    pub(super) opens: Vec<KnownOpen>,
    pub helpers: Vec<Helper>,
    pub variables: runner::KnownVariables,
    pub places: runner::Places,
    pub watch: runner::KnownWatch,
    pub smoke: runner::Smoke,
    pub system_libraries: Vec<runner::SystemLibrary>,
}

impl Facts {
    pub fn system_library(&self, name: &Soname) -> Option<&runner::SystemLibrary> {
        self.system_libraries.iter().find(|known| known.name.as_bytes() == name.as_bytes())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Install {
    pub release_folders: Vec<Pattern>,
    pub release_links: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Build {
    pub programs: Vec<String>,
    pub includes: Vec<String>,
    pub cmake_packages: Vec<String>,
    pub searched_folders: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HeadersAndPackages {
    projects: Vec<String>,
    pub top_headers: Vec<String>,
    pub system_headers: Vec<String>,
    pub compile_at_run_time: Vec<String>,
    pub compile_call: String,
    pub built_into_hiprtc: PathBuf,
    pub run_time_macro: String,
    pub installed_with: BTreeMap<PathBuf, Vec<PathBuf>>,
    pub macros: BTreeMap<String, bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Bitcode {
    pub folder: PathBuf,
    pub required: Vec<Pattern>,
    pub until_llvm: BTreeMap<String, u32>,
    pub if_clang_asks: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Comgr {
    pub(super) without_spirv: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Helper {
    pub caller: String,
    pub program: String,
    pub folders: Vec<PathBuf>,
    pub component: String,
    pub(super) in_process: Vec<String>,
}

pub static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let text = include_str!("../../../recipes/rocm.toml");
    toml::from_str(text).expect("recipes/rocm.toml is valid")
});

/// Whether an include folder or a CMake package of this name is ROCm's.
pub fn is_project(name: &str) -> bool {
    let listed =
        [&FACTS.build.includes, &FACTS.build.cmake_packages, &FACTS.headers_and_packages.projects];
    let of_libraries = FACTS.libraries.iter().filter_map(|stem| stem.strip_prefix("lib"));
    let mut all = listed.into_iter().flatten().map(String::as_str).chain(of_libraries);
    all.any(|known| known.eq_ignore_ascii_case(name))
}

pub fn is_library(name: &Soname) -> bool {
    FACTS.libraries.iter().any(|stem| stem == name.stem())
        || name.stem().starts_with(&FACTS.bundled_prefix)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownClang {
    pub(super) driver_libraries: Vec<String>,
    pub headers: Vec<String>,
    pub helpers: Vec<ClangHelper>,
    pub toolchain: Vec<Pattern>,
}

/// A program that clang starts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClangHelper {
    pub names: Vec<String>,
    pub since_llvm: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Necessity {
    Required,
    /// The caller runs without it, and loses a feature.
    Expected,
    Optional,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownOpen {
    pub(super) callers: Vec<String>,
    pub(super) library: String,
    pub(super) need: Necessity,
    pub(super) component: String,
}

/// A revision of a processor that has a target of its own, while a variable has a value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stepping {
    pub processor: String,
    pub revision: u64,
    pub variable: String,
    pub value: String,
}

impl Stepping {
    /// Those of a processor, each with its target.
    pub fn all_of(processor: &str) -> impl Iterator<Item = (&'static String, &'static Self)> {
        FACTS.steppings.iter().filter(move |(_, stepping)| stepping.processor == processor)
    }
}
