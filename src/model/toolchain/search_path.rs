//! The host as a build may see it: without its ROCm.

use std::path::{Path, PathBuf};

use crate::model::host::Host;
use crate::model::manifest;
use crate::model::rocm::{self, FACTS};
use crate::sys::{Result, environment, files, paths};

/// CMake searches these whatever `PATH` says.
const SYSTEM_PROGRAMS: [&str; 5] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin"];

#[derive(Debug)]
pub struct SearchPath {
    /// Each ROCm that has a folder of its own.
    pub rocm_roots: Vec<PathBuf>,
    /// The caller's `PATH`, less those.
    pub path: Vec<PathBuf>,
    /// Folders with programs that a build may need, and a ROCm compiler or prefix that it must not see.
    pub mixed: Vec<PathBuf>,
}

impl SearchPath {
    pub fn survey() -> Result<Self> {
        let host = Host::new(None)?;
        let mut rocm_roots =
            [rocm::installs(&host), rocm::named_roots(&host, &environment::all())].concat();
        rocm_roots.sort();
        rocm_roots.dedup();
        let mut this = Self { rocm_roots, path: Vec::new(), mixed: Vec::new() };

        let system = SYSTEM_PROGRAMS.map(PathBuf::from);
        let mut path = environment::folders("PATH");
        if path.is_empty() {
            path = system.to_vec();
        }
        for folder in path {
            if folder.is_absolute() && !this.is_in_rocm(&folder) && !this.path.contains(&folder) {
                this.path.push(folder);
            }
        }
        let programs = || FACTS.rocm_compilers.iter().chain(&FACTS.build.programs);
        // CMake takes the folder above each entry of `PATH` for a prefix.
        let is_tree = |root: &Path| {
            !rocm::is_system_root(root)
                && (root.join(manifest::PATH).exists()
                    || !rocm::libraries_in(&host, &root.join("lib")).is_empty())
        };
        let is_mixed = |folder: &&PathBuf| {
            programs().any(|name| folder.join(name).exists()) || is_tree(paths::parent(folder))
        };
        this.mixed = this.path.iter().chain(&system).filter(is_mixed).cloned().collect();
        this.mixed.sort();
        this.mixed.dedup();
        Ok(this)
    }

    fn is_in_rocm(&self, path: &Path) -> bool {
        let is_inside = |path: &Path| rocm::is_in_install(&self.rocm_roots, path);
        is_inside(path) || path.canonicalize().is_ok_and(|real| is_inside(&real))
    }

    /// Whether an absolute path leads into a ROCm of the host, or to a part of one that is mixed into `/usr`.
    pub fn is_rocm(&self, path: &Path) -> bool {
        self.is_in_rocm(path) || (rocm::is_own_file(path) && path.exists())
    }

    /// The same for a file that exists, by its name alone.
    pub fn is_rocm_file(&self, path: &Path) -> bool {
        rocm::is_in_install(&self.rocm_roots, path) || rocm::is_own_file(path)
    }

    /// The real folders and files of the host's ROCm, each folder before what is in it.
    pub fn rocm_parts(&self) -> Result<Vec<PathBuf>> {
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut shared = Vec::new();
        for root in ["/usr", "/usr/local"].map(Path::new) {
            for folder in ["bin", "include", "lib", "lib64", "share", &multiarch]
                .map(|folder| root.join(folder))
            {
                shared.extend(files::list(&folder.join("cmake"))?);
                shared.extend(files::list(&folder)?);
                shared.retain(|path| rocm::is_own_file(path));
            }
        }
        let mut parts = [&self.rocm_roots[..], &shared].concat();
        parts.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
        parts.sort();
        Ok(parts)
    }

    pub fn find(&self, program: impl AsRef<std::ffi::OsStr>) -> Option<PathBuf> {
        which::which_in(
            program,
            Some(paths::join_list(&self.path)),
            std::env::current_dir().unwrap_or_default(),
        )
        .ok()
    }

    /// The folders that CMake's `find_*` commands must pass over.
    pub fn ignored_folders(&self) -> Vec<PathBuf> {
        let below = |root: &PathBuf| {
            // CMake takes `/opt/rocm` for the package ROCM's own folder in the prefix `/opt`.
            let packages = ["share", "lib/cmake", "lib64/cmake"]
                .iter()
                // CMake cannot list what we cannot.
                .flat_map(|up| files::list(&root.join(up)).unwrap_or_default());
            let packages =
                packages.filter(|folder| paths::name(folder).to_lowercase().starts_with("rocm"));
            let packages = packages.flat_map(|folder| [folder.join("cmake"), folder]);
            let usual = FACTS.build.searched_folders.iter().map(|folder| root.join(folder));
            usual.chain(packages).collect::<Vec<_>>()
        };
        self.rocm_roots
            .iter()
            .cloned()
            .chain(self.rocm_roots.iter().flat_map(below))
            .chain(self.mixed.clone())
            .collect()
    }

    /// The build's `PATH`. A mixed folder is replaced by one below `stand_ins`, without ROCm's programs.
    pub fn path_with(&self, stand_ins: &Path) -> Vec<PathBuf> {
        let replace = |folder: &PathBuf| match self.mixed.iter().position(|mixed| mixed == folder) {
            Some(index) => stand_ins.join(index.to_string()),
            None => folder.clone(),
        };
        self.path.iter().map(replace).collect()
    }

    /// Makes those folders: a link to each program but ROCm's.
    pub fn make_stand_ins(&self, stand_ins: &Path) -> Result<()> {
        files::remove(stand_ins)?;
        for (index, folder) in self.mixed.iter().enumerate() {
            let own = stand_ins.join(index.to_string());
            fs_err::create_dir_all(&own)?;
            for program in files::list(folder)?.iter().filter(|program| !rocm::is_program(program))
            {
                fs_err::os::unix::fs::symlink(
                    program,
                    own.join(program.file_name().unwrap_or_default()),
                )?;
            }
        }
        Ok(())
    }
}
