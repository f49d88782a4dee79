//! What an image lacks that no rule sees: the program that it starts, interpreters, and what its compiler needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::format::oci::rootfs::RootFs;
use crate::model::rocm;
use crate::model::tree::{Node, Shebang, Text, Tree};
use crate::sys::files;
use crate::sys::paths::{self, show};

/// Something that clang takes from the system to build a HIP program.
struct Need {
    what: &'static str,
    /// One of these files must exist, below a folder with one of the names in `within`.
    files: &'static [&'static str],
    within: &'static [&'static str],
}

const COMPILER_NEEDS: [Need; 5] = [
    Need { what: "the C headers", files: &["features.h"], within: &["include"] },
    Need { what: "the C++ headers", files: &["cmath"], within: &["c++"] },
    Need { what: "the C library's start files", files: &["crt1.o"], within: &["lib", "lib64"] },
    Need { what: "GCC's start files", files: &["crtbeginS.o"], within: &["gcc"] },
    Need { what: "a linker", files: &["ld", "ld.lld"], within: &["bin"] },
];

/// The base with the tree at `at` in it.
pub struct Contents<'a> {
    pub base: &'a RootFs,
    pub tree: &'a Tree,
    pub at: &'a Path,
}

impl Contents<'_> {
    fn has(&self, path: &Path) -> bool {
        path.strip_prefix(self.at)
            .map_or_else(|_| self.base.reaches(path), |own| self.tree.has(own))
    }

    fn has_program(&self, name: &str, variables: &BTreeMap<String, String>) -> bool {
        let mut folders = variables.get("PATH").into_iter().flat_map(|list| list.split(':'));
        match name.contains('/') {
            // A relative path starts at a working folder that may be mounted later.
            true => !name.starts_with('/') || self.has(Path::new(name)),
            false => folders.any(|folder| self.has(&Path::new(folder).join(name))),
        }
    }

    pub fn missing_program(
        &self,
        name: &str,
        variables: &BTreeMap<String, String>,
    ) -> Option<String> {
        (!self.has_program(name, variables))
            .then(|| format!("a container starts {}, which is not in the image", show(name)))
    }

    /// One line for each interpreter that an added script names and the image lacks.
    pub fn missing_interpreters(
        &self,
        added: &HashSet<PathBuf>,
        variables: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let mut users = BTreeMap::new();
        for script in self.tree.executable_scripts().filter(|path| added.contains(*path)) {
            // Modules often keep the line from when they were written, and are never started.
            if script.iter().any(|folder| folder == "site-packages") {
                continue;
            }
            let line = Shebang::read(&self.tree.disk(script));
            let names = line.into_iter().flat_map(|line| line.programs);
            for name in names.filter(|name| !self.has_program(&name.to_string_lossy(), variables)) {
                users.entry(show(name)).or_insert(show(script));
            }
        }
        let line = |(name, script)| format!("{script} needs {name}, which is not in the image");
        users.into_iter().map(line).collect()
    }

    /// An extension such as `x.cpython-311-x86_64-linux-gnu.so` is imported by that release alone.
    pub fn missing_python(
        &self,
        added: &HashSet<PathBuf>,
        variables: &BTreeMap<String, String>,
    ) -> Option<String> {
        let names = || added.iter().map(|path| paths::name(path));
        let python_of = |name: &str| {
            let (_, tag) = name.strip_suffix(".so")?.split_once(".cpython-3")?;
            Some(format!("python3.{}", tag.split('-').next()?))
        };
        let mut wanted: BTreeSet<String> = names().filter_map(python_of).collect();
        if wanted.is_empty() && names().any(|name| name.ends_with(".dist-info")) {
            wanted.insert("python3".into());
        }
        let first = wanted.first()?;
        (!wanted.iter().any(|python| self.has_program(python, variables))).then(|| {
            format!("the added Python modules need {}, which is not in the image", show(first))
        })
    }

    pub fn missing_for_compiler(&self, variables: &BTreeMap<String, String>) -> Option<String> {
        let compiler = rocm::compiler(self.tree)?;
        let is_met = |need: &Need| {
            let mut all = self.base.paths().chain(self.tree.entries().map(|(path, _)| path));
            all.any(|path| {
                need.files.contains(&paths::name(path))
                    && path.iter().any(|folder| need.within.iter().any(|name| folder == *name))
            })
        };
        let mut missing: Vec<&str> =
            COMPILER_NEEDS.iter().filter(|need| !is_met(need)).map(|need| need.what).collect();
        let mut packages =
            if missing.is_empty() { [vec![], vec![]] } else { [vec!["g++"], vec!["gcc-c++"]] };
        // Debian's essential perl-base lacks modules that hipcc uses, such as File::Copy.
        let has_perl = self.has_program("perl", variables)
            && self.base.paths().any(|path| path.ends_with("File/Copy.pm"));
        if self.compiler_is_perl(compiler) && !has_perl {
            missing.push("Perl");
            packages.iter_mut().for_each(|list| list.push("perl"));
        }
        let [apt, dnf] = packages.map(|list| list.join(" "));
        (!missing.is_empty()).then(|| {
            format!(
                "{} cannot build programs in this image: the base lacks {}; install {apt} there (dnf: {dnf})",
                show(compiler),
                missing.join(", ")
            )
        })
    }

    /// Before ROCm 6.1, hipcc is a Perl script, or starts `hipcc.pl`.
    fn compiler_is_perl(&self, compiler: &Path) -> bool {
        let Ok((real, Node::Plain(Text::Script))) = self.tree.resolve(compiler) else {
            return false;
        };
        // Only a warning rests on this, and shipping reports a file that cannot be read.
        let text = files::read(&self.tree.disk(&real), files::MEGABYTE).unwrap_or_default();
        let interpreter = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
        memchr::memmem::find(interpreter, b"perl").is_some()
            || self.tree.has(real.with_extension("pl"))
    }
}
