//! The staged clang, and the flags that keep it inside the tree.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::rocm::gpus::Gpus;
use crate::model::rocm::{FACTS, GpuTarget, Redirect, selection};
use crate::sys::paths::show;
use crate::sys::{Error, Result, environment};

pub struct Toolchain {
    /// The tree, by a name that CMake's lists and flags can hold.
    pub root: PathBuf,
    bin: Option<PathBuf>,
    bitcode: Option<PathBuf>,
}

impl Toolchain {
    pub fn new(tree: &Layout, root: PathBuf) -> Self {
        let place = |wanted| tree.place(wanted).map(|folder| root.join(folder));
        Self { bin: place(Redirect::Clang), bitcode: place(Redirect::Bitcode), root }
    }

    /// `clang` or `clang++`. The host's will not do: gcc refuses clang's flags.
    pub fn compiler(&self, name: &str) -> Result<PathBuf> {
        self.bin.as_ref().map(|bin| bin.join(name)).ok_or_else(|| {
            Error::new(format!("{} has no clang++ to build the suite with", show(&self.root)))
                .help("the stacks debian-5.2, source-6.4 and source have one")
        })
    }

    /// Without these, clang fills any gap in the tree from `/opt/rocm`.
    pub fn hip_flags(&self) -> Vec<OsString> {
        let bitcode = self.bitcode.iter().map(|folder| option("--rocm-device-lib-path=", folder));
        [option("--rocm-path=", &self.root)].into_iter().chain(bitcode).collect()
    }

    /// The RUNPATH serves a test that clears its environment.
    pub fn link_flags(&self) -> Vec<OsString> {
        let folders = FACTS.variables.lists["LIBRARY_PATH"].iter().map(|lib| self.root.join(lib));
        let existing = folders.filter(|folder| folder.is_dir());
        existing.flat_map(|lib| [option("-L", &lib), option("-Wl,-rpath,", &lib)]).collect()
    }
}

fn option(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].join("".as_ref())
}

pub fn offload_flags(targets: &[GpuTarget]) -> Vec<String> {
    targets.iter().map(|target| format!("--offload-arch={target}")).collect()
}

/// For a suite that names none: this machine's GPUs, or else the stack's, or else the default.
pub fn default_targets(host: &Host, tree: &Layout) -> Result<Vec<GpuTarget>> {
    let gpus = Gpus::of(host, None);
    let names = selection::targets(&environment::all(), gpus.present());
    // An override can make a name that is no target, and nothing can be compiled for that.
    let own: Vec<GpuTarget> = names.iter().flat_map(|name| name.parse()).collect();
    let stacks = Manifest::read(&tree.root)?.unwrap_or_default().policy.gpu;
    let stated = [own, stacks].into_iter().find(|targets| !targets.is_empty());
    Ok(stated.unwrap_or_else(|| vec![GpuTarget::fallback()]))
}
