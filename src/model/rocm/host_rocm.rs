//! What counts as a ROCm of the host, for `build`, `verify`, `run` and `doctor` alike.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::facts::{FACTS, RELEASE_FILE, is_library};
use super::runner::{self, Redirect};
use crate::model::elf::Soname;
use crate::model::host::Host;
use crate::sys::environment::Variables;
use crate::sys::paths;

/// Whether a path lies in `/opt/rocm*`, or in the `opt/rocm` or `opt/rocm-VERSION` of a root file
/// system that is kept in a folder.
pub fn is_under_opt(path: &Path) -> bool {
    const OPT: &[u8] = b"/opt/rocm";
    let bytes = paths::bytes(path);
    memchr::memmem::find_iter(bytes, OPT).any(|at| {
        at == 0 || matches!(bytes[at + OPT.len()..], [] | [b'/', ..] | [b'-', b'0'..=b'9', ..])
    })
}

/// As [`is_under_opt`], or in one of `roots`.
pub fn is_in_install(roots: &[PathBuf], path: &Path) -> bool {
    is_under_opt(path) || roots.iter().any(|root| path.starts_with(root))
}

pub fn is_program(path: &Path) -> bool {
    let name = paths::name(path).split('.').next().unwrap_or_default();
    FACTS.rocm_compilers.iter().chain(&FACTS.build.programs).any(|known| known == name)
}

/// Whether a path is ROCm's by its name, wherever it lies. Under `/usr`, only these count.
pub fn is_own_file(path: &Path) -> bool {
    let is_library_stem = |stem: &str| is_library(&Soname::new(format!("{stem}.so")));
    let is_ours = |name: &str, known: &[String]| {
        known.iter().any(|known| known == name) || is_library_stem(&format!("lib{name}"))
    };
    let is_part = |part: &Path| {
        let (name, folder) = (paths::name(part), paths::parent(part));
        match paths::name(folder) {
            "include" => is_ours(name.trim_end_matches(".h"), &FACTS.build.includes),
            "cmake" => is_ours(name, &FACTS.build.cmake_packages),
            _ => part.ends_with(&FACTS.bitcode.folder),
        }
    };
    let name = paths::name(path);
    let library = name.strip_suffix(".a").or(name.split_once(".so").map(|(stem, _)| stem));
    library.is_some_and(is_library_stem) || is_program(path) || path.ancestors().any(is_part)
}

/// The ROCm libraries directly in a folder of a host.
pub fn libraries_in(host: &Host, folder: &Path) -> Vec<PathBuf> {
    let mut entries = host.list_if_open(folder);
    entries.retain(|path| is_library(&Soname::of_file(path)));
    entries
}

/// Each `/opt/rocm*` of a host, and the folders that those are links to.
pub fn installs(host: &Host) -> Vec<PathBuf> {
    let mut roots = host.list_if_open("/opt");
    roots.retain(|root| is_under_opt(root));
    roots.extend(roots.clone().iter().filter_map(|root| host.real(root)));
    // Some distributions link /opt/rocm to /usr.
    roots.retain(|root| !is_system_root(root));
    roots.sort();
    roots.dedup();
    roots
}

/// A variable may name one of these as its ROCm, and most of what is in them is not.
pub fn is_system_root(root: &Path) -> bool {
    ["/", "/usr", "/usr/local"].iter().any(|system| root == Path::new(system))
}

/// The real folders that `ROCM_PATH` and its like name.
pub fn named_roots(host: &Host, variables: &Variables) -> Vec<PathBuf> {
    let roots = FACTS.variables.redirects.iter().filter(|(_, place)| **place == Redirect::Root);
    let values = roots.filter_map(|(name, _)| variables.get(OsStr::new(name))).map(Path::new);
    let real = values.filter(|value| value.is_absolute()).filter_map(|value| host.real(value));
    let mut named: Vec<PathBuf> = real.filter(|root| !is_system_root(root)).collect();
    named.dedup();
    named
}

/// The ROCm of a host other than the tree, as a program's environment may lead to it.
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
            let absolute = runner::entries(name, value).filter(|entry| entry.is_absolute());
            absolute.filter_map(|entry| host.real(entry)).collect::<Vec<_>>()
        };
        let mut named = named_roots(host, variables);
        named.retain(|root| !libraries_in(host, &root.join("lib")).is_empty());
        let above_path = entries("PATH").into_iter().map(|bin| paths::parent(&bin).to_owned());
        named.extend(above_path.filter(|root| host.real(root.join(RELEASE_FILE)).is_some()));
        named.retain(|root| !is_system_root(root));

        let is_runtime = |library: &PathBuf| {
            FACTS.linked.iter().any(|stem| stem == Soname::of_file(library).stem())
        };
        let mut runtimes = entries("LD_LIBRARY_PATH");
        runtimes.retain(|folder| {
            let is_shared = is_system_root(paths::parent(folder))
                || host.glibc.default_folders.contains(folder);
            !is_shared && libraries_in(host, folder).iter().any(is_runtime)
        });
        Self { host, installs: installs(host), named, runtimes, own }
    }

    pub fn is_own(&self, real: &Path) -> bool {
        let disk = self.host.disk(real);
        self.own.iter().any(|folder| {
            real.starts_with(folder) || disk.as_ref().is_some_and(|disk| disk.starts_with(folder))
        })
    }

    /// Whether a path lies in `/opt/rocm*`, by its name or once links are followed.
    pub fn is_installed(&self, path: &Path, real: &Path) -> bool {
        [path, real].iter().any(|path| is_in_install(&self.installs, path)) && !self.is_own(real)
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
        if is_foreign { libraries_in(self.host, folder) } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_install_is_told_from_a_folder_with_a_like_name() {
        for path in [
            "/opt/rocm",
            "/opt/rocm-6.4.1/lib/x",
            "/opt/rocm_old/x",
            "/srv/root/opt/rocm/lib",
            "/r/opt/rocm-7.0",
        ] {
            assert!(is_under_opt(path.as_ref()), "{path}");
        }
        for path in [
            "/home/opt/rocm-notes/libx.so",
            "/home/adopt/rocm",
            "/opt/other/rocm",
            "/x/opt/rocmake",
        ] {
            assert!(!is_under_opt(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn under_usr_only_rocms_own_files_count() {
        let ours = "include/hsa/hsa.h include/amd_comgr.h local/include/hip/amd_detail/x.h bin/hipcc lib/libhsakmt.a \
                    lib/x86_64-linux-gnu/libamdhip64.so.6.4 lib/cmake/hsakmt/x.cmake lib/clang/15/amdgcn/bitcode/ocml.bc";
        let others = "include/stdio.h include/thrust/system/hip/x.h include/libdrm/amdgpu.h lib/libdrm_amdgpu.so.1 \
                      share/cmake-3.25/Modules/CMakeHIPInformation.cmake lib/pkgconfig/libhsakmt.pc bin/clang";
        for (all, expected) in [(ours, true), (others, false)] {
            for path in all.split_whitespace() {
                assert_eq!(is_own_file(&Path::new("/usr").join(path)), expected, "{path}");
            }
        }
    }
}
