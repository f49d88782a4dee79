//! What is known about ROCm, read from `recipes/rocm.toml`.

pub mod bitcode;
pub mod clang;
pub mod gpus;
mod host_rocm;
mod opens;
mod runner;
pub mod selection;
mod target;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::format::pattern::Pattern;
use crate::model::elf::{Image, Soname};
use crate::model::host::Host;
use crate::model::tree::{Node, Tree};
use crate::sys::paths;
pub use host_rocm::{
    HostRocm, installs, is_in_install, is_own_file, is_program, is_system_root, is_under_opt,
    named_roots,
};
pub use opens::{Necessity, Open, component_of, opens, optional_opens};
pub use runner::{Redirect, entries};
pub use target::{GpuTarget, Stepping};

/// Where an install of AMD's states its release.
pub const RELEASE_FILE: &str = ".info/version";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Facts {
    libraries: Vec<String>,
    bundled_prefix: String,
    probed: Vec<String>,
    pub linked: Vec<String>,
    pub rocm_compilers: Vec<String>,
    headers: Vec<PathBuf>,
    pub compilers: Vec<String>,
    pub install: Install,
    pub build: Build,
    pub bitcode: Bitcode,
    pub clang: clang::Known,
    comgr: Comgr,
    generic_targets: BTreeMap<String, Vec<String>>,
    steppings: BTreeMap<String, Stepping>,
    opens: Vec<opens::Known>,
    pub helpers: Vec<Helper>,
    pub variables: runner::KnownVariables,
    pub places: runner::Places,
    pub watch: runner::Watch,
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
pub struct Bitcode {
    pub folder: PathBuf,
    pub required: Vec<Pattern>,
    pub until_llvm: BTreeMap<String, u32>,
    pub if_clang_asks: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Comgr {
    without_spirv: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Helper {
    pub caller: String,
    pub program: String,
    pub folders: Vec<PathBuf>,
    pub component: String,
    in_process: Vec<String>,
}

impl Helper {
    /// Whether the build of its caller in the file `disk` starts the program.
    pub fn is_started_by(&self, disk: &Path) -> bool {
        let Ok(image) = Image::open(disk) else { return false };
        let constants = image.constants_from(&self.program).unwrap_or_default();
        constants.iter().any(|text| text == self.program.as_bytes())
            && !self.in_process.iter().any(|text| image.contains(text))
            && !comgr_lacks_spirv(disk)
    }
}

const FACTS_TEXT: &str = include_str!("../../../recipes/rocm.toml");

pub static FACTS: LazyLock<Facts> =
    LazyLock::new(|| toml::from_str(FACTS_TEXT).expect("recipes/rocm.toml is valid"));

pub fn is_library(name: &Soname) -> bool {
    FACTS.libraries.iter().any(|stem| stem == name.stem())
        || name.stem().starts_with(&FACTS.bundled_prefix)
}

/// Whether a variable chooses GPUs or changes what runs on them.
pub fn steers_gpus(name: &str) -> bool {
    name.ends_with("_VISIBLE_DEVICES")
        || name.starts_with(selection::OVERRIDE)
        || FACTS.variables.effects.contains_key(name)
}

/// The ROCm libraries directly in a folder of a host.
pub fn libraries_in(host: &Host, folder: &Path) -> Vec<PathBuf> {
    let mut entries = host.list(folder);
    entries.retain(|path| is_library(&Soname::of_file(path)));
    entries
}

/// The tree's HIP compiler. A plain clang counts only beside ROCm's libraries or headers.
pub fn compiler(tree: &Tree) -> Option<&Path> {
    let find = |names: &[String]| {
        let mut programs = tree.entries().filter(|(path, node)| {
            let bytes = paths::bytes(path);
            let is_named = |name: &String| {
                bytes.strip_suffix(name.as_bytes()).is_some_and(|f| f.ends_with(b"bin/"))
            };
            !matches!(node, Node::Folder) && names.iter().any(is_named)
        });
        programs.next().map(|(path, _)| path)
    };
    let has_rocm =
        || headers(tree).is_some() || tree.libraries().any(|lib| is_library(&lib.name()));
    find(&FACTS.rocm_compilers).or_else(|| find(&FACTS.compilers).filter(|_| has_rocm()))
}

pub fn headers(tree: &Tree) -> Option<&'static Path> {
    FACTS.headers.iter().map(PathBuf::as_path).find(|folder| tree.has(folder))
}

/// The real folder that holds the tree's device libraries, in whichever layout.
pub fn bitcode_folder(tree: &Tree) -> Option<PathBuf> {
    let folder = &FACTS.bitcode.folder;
    let anywhere = || {
        let folders = tree.entries().filter(|(_, node)| matches!(node, Node::Folder));
        let named = folders.map(|(path, _)| path).filter(|path| path.ends_with(folder));
        named.min_by_key(|path| path.iter().count()).map(Path::to_owned)
    };
    tree.resolve(folder).ok().map(|(real, _)| real).or_else(anywhere)
}

/// Whether the comgr library in the file `disk` was built without the SPIR-V translator.
pub fn comgr_lacks_spirv(disk: &Path) -> bool {
    let says = |image: &Image| FACTS.comgr.without_spirv.iter().any(|text| image.contains(text));
    Image::open(disk).is_ok_and(|image| says(&image))
}
