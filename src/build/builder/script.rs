//! What a recipe's `script` gets in place of CMake's defines, and where it must install.
//!
//! CMake is told its compilers, their flags and the launcher. Any other build tool takes `$CC` or a
//! name from `PATH`, so a folder on `PATH` has a small script for each name of those compilers.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::build::Build;
use super::commands::{Commands, Compiling};
use crate::build::reads::Recorder;
use crate::format::listing::{Content, Entry};
use crate::format::prose::some_of;
use crate::model::manifest::INSTALL_PREFIX;
use crate::sys::paths::{self, quote, show};
use crate::sys::process::Invocation;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, environment, files};

pub(super) const HOW_TO_INSTALL: &str = "install under \"$DESTDIR$PREFIX\", as with \
    `make install DESTDIR=\"$DESTDIR\" PREFIX=\"$PREFIX\"`";
/// For C and for C++: the name that `$CC` or `$CXX` holds, and others that it may go by.
const NAMES: [(&str, [&str; 2]); 2] = [("cc", ["gcc", "clang"]), ("c++", ["g++", "clang++"])];

impl Commands {
    /// `None` if CMake builds the component.
    pub(super) fn run_script(&self, jobs: usize) -> Option<Invocation> {
        let (workspace, needs) = (&self.workspace, self.workspace.needs());
        let mut variables = self.variables.clone();
        let mut path = Vec::from_iter(std::env::split_paths(&variables[OsStr::new("PATH")]));
        // The trace learns what is sought on `PATH` from its first folder.
        path.insert(usize::from(path[0] == workspace.first_on_path()), workspace.compilers());
        let own: [(&str, OsString); 9] = [
            ("DESTDIR", workspace.destination().into()),
            ("PREFIX", INSTALL_PREFIX.into()),
            ("JOBS", jobs.to_string().into()),
            ("CC", NAMES[0].0.into()),
            ("CXX", NAMES[1].0.into()),
            ("HIPCC_COMPILE_FLAGS_APPEND", self.shared_flags.clone()),
            ("CPATH", needs.join("include").into()),
            ("LIBRARY_PATH", needs.join("lib").into()),
            ("CMAKE_PREFIX_PATH", needs.into()),
        ];
        variables.extend(own.map(|(name, value)| (name.into(), value)));
        variables.extend(self.recipe_variables.clone());
        variables.insert("PATH".into(), paths::join_list(path));
        let command = Invocation::new("/bin/sh").arg("-ec").arg(self.script.as_ref()?);
        Some(command.variables(variables).folder(&self.source))
    }

    /// The compiler may itself look for `cc` on `PATH`, as ccache's links do, and must not find this.
    fn compiler_script(&self, Compiling { program, flags }: &Compiling) -> OsString {
        let own = quote(self.workspace.compilers());
        let words = paths::quote_all([&self.workspace.launcher(), program]);
        let mut text = OsString::from(format!(
            "#!/bin/sh\nown={own}:\n\
             case $PATH in *\"$own\"*) PATH=${{PATH%%\"$own\"*}}${{PATH#*\"$own\"}} ;; esac\n\
             exec {words} "
        ));
        text.extend([flags.as_os_str(), " \"$@\"\n".as_ref()]);
        text
    }
}

impl Build<'_> {
    /// Outside git, an archive is copied since it may be an input. One that the script changes is none.
    pub(super) fn updated_archive(&self) -> Option<Error> {
        self.sources.iter().find_map(|(name, source)| {
            let (ages, copy) = (source.ages.as_ref()?, self.commands.workspace.source(name));
            let changed = source.files.iter().find(|Entry { path, content, .. }| {
                path.extension().is_some_and(|end| end == "a")
                    && ages.is_untracked(path)
                    && Content::read(&copy.join(path)).is_ok_and(|now| now != *content)
            })?;
            let archive = show(source.root.join(&changed.path));
            let cause = format!("it changed its copy of {archive}, which may keep old members");
            Some(Error::fault(cause).help("remove that file, or `exclude` it from the source"))
        })
    }

    pub(super) fn prepare_for_script(&self) -> Result<()> {
        let (commands, workspace) = (&self.commands, &self.commands.workspace);
        files::remove(&workspace.destination())?;
        files::make_folder(&workspace.installed())?;
        files::remove(&workspace.compilers())?;
        for (compiler, (name, others)) in commands.compilers.iter().zip(NAMES) {
            let Ok(real) = compiler.program.canonicalize() else { continue };
            let is_same = |name: &&str| {
                let staged = Some(workspace.needs().join("bin").join(name));
                let found = (staged.filter(|path| path.exists()))
                    .or_else(|| self.toolchain.search_path.find(name));
                found.is_some_and(|path| path.canonicalize().is_ok_and(|path| path == real))
            };
            let text = commands.compiler_script(compiler);
            for name in others.into_iter().filter(is_same).chain([name]) {
                files::write(&workspace.compilers().join(name), text.as_encoded_bytes(), 0o755)?;
            }
        }
        Ok(())
    }
}

/// What is wrong, if the script has left `tree` with no file, or has installed on the host itself.
pub(super) fn misplaced(tree: &Path, recorder: &Recorder<'_>) -> Result<Option<Error>> {
    let is_empty = walk::walk_all(tree)?.iter().all(|(_, kind)| *kind == FileType::Folder);
    let mut on_host = recorder.left_on_host();
    if !is_empty {
        // Many tools leave litter there, whatever `TMPDIR` says.
        let temporary: [PathBuf; 4] =
            ["/tmp".into(), "/var/tmp".into(), "/dev/shm".into(), environment::temporary()];
        on_host.retain(|path| !temporary.iter().any(|folder| path.starts_with(folder)));
    }
    let cause = match some_of(on_host.iter().map(show), 5) {
        named if !named.is_empty() => {
            format!("it installs outside the prefix, on this machine itself: {named}")
        }
        _ if is_empty => "the script installed nothing".into(),
        _ => return Ok(None),
    };
    Ok(Some(Error::fault(cause).help(HOW_TO_INSTALL)))
}
