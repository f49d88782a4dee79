//! Which paths belong to a ROCm other than the tree.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::model::elf::Soname;
use crate::model::host::Host;
use crate::model::rocm::{self, FACTS, RELEASE_FILE};
use crate::sys::environment::Variables;
use crate::sys::paths;

pub struct HostRocm<'a> {
    host: &'a Host,
    /// Each `/opt/rocm*`, by its own name and by its real one.
    pub installs: Vec<PathBuf>,
    /// The roots that `ROCM_PATH` and its like name, and AMD's installs on `PATH`.
    pub named: Vec<PathBuf>,
    /// Folders of `LD_LIBRARY_PATH` that hold a ROCm runtime.
    runtimes: Vec<PathBuf>,
    /// Real folders that are the user's, wherever they lie.
    own: Vec<PathBuf>,
}

impl<'a> HostRocm<'a> {
    pub fn new(host: &'a Host, variables: &Variables, own: Vec<PathBuf>) -> Self {
        let entries = |name: &str| {
            let value = variables.get(OsStr::new(name)).map(|value| &**value).unwrap_or_default();
            let absolute = rocm::entries(name, value).filter(|entry| entry.is_absolute());
            absolute.filter_map(|entry| host.real(entry)).collect::<Vec<_>>()
        };
        let mut named = rocm::named_roots(host, variables);
        named.retain(|root| !rocm::libraries_in(host, &root.join("lib")).is_empty());
        let above_path = entries("PATH").into_iter().map(|bin| paths::parent(&bin).to_owned());
        named.extend(above_path.filter(|root| host.real(root.join(RELEASE_FILE)).is_some()));
        named.retain(|root| !rocm::is_system_root(root));

        let is_runtime = |library: &PathBuf| {
            FACTS.linked.iter().any(|stem| stem == Soname::of_file(library).stem())
        };
        let mut runtimes = entries("LD_LIBRARY_PATH");
        runtimes.retain(|folder| {
            let is_shared = rocm::is_system_root(paths::parent(folder))
                || host.glibc.default_folders.contains(folder);
            !is_shared && rocm::libraries_in(host, folder).iter().any(is_runtime)
        });
        Self { host, installs: rocm::installs(host), named, runtimes, own }
    }

    pub fn is_own(&self, real: &Path) -> bool {
        let disk = self.host.disk(real);
        self.own.iter().any(|folder| {
            real.starts_with(folder) || disk.as_ref().is_some_and(|disk| disk.starts_with(folder))
        })
    }

    /// Whether a path lies in `/opt/rocm*`, by its name or once links are followed.
    pub fn is_installed(&self, path: &Path, real: &Path) -> bool {
        let is_below = |path: &Path| {
            rocm::is_under_opt(path) || self.installs.iter().any(|root| path.starts_with(root))
        };
        (is_below(path) || is_below(real)) && !self.is_own(real)
    }

    /// Whether an entry of a search list leads into another ROCm.
    pub fn holds(&self, entry: &Path) -> bool {
        let real = self.host.real(entry).filter(|_| entry.is_absolute());
        let real = real.as_deref().unwrap_or(entry);
        let is_elsewhere = self.named.iter().any(|root| real.starts_with(root))
            || self.runtimes.iter().any(|folder| real == folder);
        self.is_installed(entry, real) || (is_elsewhere && !self.is_own(real))
    }

    /// The ROCm libraries directly in a folder that is not the user's.
    pub fn libraries_in(&self, folder: &Path) -> Vec<PathBuf> {
        let is_foreign = self.host.real(folder).is_some_and(|real| !self.is_own(&real));
        if is_foreign { rocm::libraries_in(self.host, folder) } else { Vec::new() }
    }
}
