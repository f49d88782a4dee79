//! The parts of `recipes/rocm.toml` that matter on a runner.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::sys::paths;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownVariables {
    pub lists: BTreeMap<String, Vec<PathBuf>>,
    pub redirects: BTreeMap<String, Redirect>,
    pub effects: BTreeMap<String, String>,
    pub dump: BTreeMap<String, String>,
}

/// The folder of a tree that a variable should name.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Redirect {
    Root,
    Bitcode,
    Clang,
    /// The folder of OpenCL's `.icd` files.
    Opencl,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Places {
    pub clang: Vec<PathBuf>,
    pub bitcode: Vec<PathBuf>,
    pub translator: Vec<String>,
    pub opencl: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownWatch {
    pub one_per_process: Vec<String>,
    pub drivers: Vec<DriverLibrary>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriverLibrary {
    pub library: String,
    pub device: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Smoke {
    pub default_gpu: String,
    pub reload_limit: String,
    pub shared_llvm: String,
    pub compilers: Vec<RuntimeCompiler>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuntimeCompiler {
    pub library: String,
    pub option: String,
}

/// A library that trees commonly take from the host, and the packages that hold it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SystemLibrary {
    pub name: String,
    pub apt: String,
    pub dnf: String,
}

/// The entries of a variable's value. Only ld.so takes other separators than the colon.
pub fn entries<'a>(name: &str, value: &'a OsStr) -> impl Iterator<Item = &'a Path> + use<'a> {
    let separators: &[u8] = match name {
        "LD_LIBRARY_PATH" => b":;",
        "LD_PRELOAD" | "HSA_TOOLS_LIB" => b": ",
        _ => b":",
    };
    let parts = value.as_encoded_bytes().split(|byte| separators.contains(byte));
    parts.filter(|entry| !entry.is_empty()).map(paths::from_bytes)
}
