//! Which paths belong to a ROCm other than the tree.

use std::path::{Path, PathBuf};

use crate::host::Host;
use crate::rocm::{self, FACTS, Redirect};
use crate::sys::environment::Variables;

/// A variable may name one of these as its ROCm, and most of what is in them is not.
const SYSTEM_ROOTS: [&str; 3] = ["/", "/usr", "/usr/local"];

pub struct HostRocm<'a> {
    host: &'a Host,
    /// Each `/opt/rocm*`, by its own name and by its real one.
    pub installs: Vec<PathBuf>,
    /// The roots that `ROCM_PATH` and its like name.
    pub named: Vec<PathBuf>,
    /// Real folders that are the user's, wherever they lie.
    own: Vec<PathBuf>,
}

impl<'a> HostRocm<'a> {
    pub fn new(host: &'a Host, variables: &Variables, own: Vec<PathBuf>) -> Self {
        let roots = FACTS.variables.redirects.iter().filter(|(_, place)| **place == Redirect::Root);
        let values = roots.filter_map(|(name, _)| variables.get(std::ffi::OsStr::new(name)));
        let mut named: Vec<PathBuf> = (values.map(Path::new).filter(|value| value.is_absolute()))
            .filter_map(|value| host.real(value))
            .filter(|root| !SYSTEM_ROOTS.iter().any(|system| root == Path::new(system)))
            .filter(|root| !rocm_libraries(host, &root.join("lib")).is_empty())
            .collect();
        named.dedup();
        Self { host, installs: rocm::installs(host), named, own }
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
        self.is_installed(entry, real)
            || (self.named.iter().any(|root| real.starts_with(root)) && !self.is_own(real))
    }

    /// The ROCm libraries directly in a folder that is not the user's.
    pub fn libraries_in(&self, folder: &Path) -> Vec<PathBuf> {
        let is_foreign = self.host.real(folder).is_some_and(|real| !self.is_own(&real));
        if is_foreign { rocm_libraries(self.host, folder) } else { Vec::new() }
    }
}

fn rocm_libraries(host: &Host, folder: &Path) -> Vec<PathBuf> {
    let mut entries = host.list(folder);
    entries.retain(|path| rocm::is_library(&crate::elf::Soname::of_file(path)));
    entries
}
