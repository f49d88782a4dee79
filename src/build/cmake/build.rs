//! What the build of one component is given, and getting its folder ready.

use std::path::{Path, PathBuf};

use super::commands::{Commands, GIT_DESCRIBE};
use super::isolation::Isolation;
use super::jobs::Budget;
use super::reuse::{Mirror, Setup};
use super::step::Runner;
use crate::build::recipe::{Compiler, Project, Recipe};
use crate::build::source::SourceFiles;
use crate::format::digest::Digest;
use crate::format::listing::Entry;
use crate::format::setting::Name;
use crate::model::toolchain::Toolchain;
use crate::sys::paths::{self, show};
use crate::sys::progress::{Event, Phase, Progress};
use crate::sys::store::{self, Store};
use crate::sys::{Error, Result, files};

pub struct Build<'a> {
    pub recipe: &'a Recipe,
    pub project: &'a Project,
    pub commands: Commands,
    pub toolchain: &'a Toolchain,
    /// Of the host's tools.
    pub toolchain_digest: Digest,
    pub sources: &'a [(&'a Name, SourceFiles)],
    /// The files of all that it needs, each with the root that holds it.
    pub needs: Vec<(&'a Path, Entry)>,
    pub isolation: Option<Isolation>,
    pub store: &'a Store,
    pub budget: &'a Budget,
    /// Where the evidence of a failure goes.
    pub bundle: PathBuf,
    pub progress: Progress<'a>,
}

impl Build<'_> {
    pub(super) fn announce(&self, doing: Phase<'_>) {
        (self.progress)(Event::Phase { subject: self.recipe.name.as_str(), doing });
    }

    /// Waits for the component's folder and for a job, and renews what no build keeps there.
    pub(super) fn runner(&self) -> Result<Runner<'_>> {
        let workspace = &self.commands.workspace;
        let runner = Runner {
            subject: self.recipe.name.as_str(),
            commands: &self.commands,
            isolation: self.isolation.as_ref(),
            budget: self.budget,
            progress: self.progress,
            lock: self.store.lock(workspace.name(), || self.announce(Phase::WaitingForBuild))?,
            share: self.budget.join()?,
            trace: None,
        };
        self.check_inputs()?;
        for folder in [workspace.temporary(), workspace.home()] {
            files::remove(&folder)?;
            fs_err::create_dir_all(&folder)?;
        }
        store::touch(&workspace.root);
        self.toolchain.search_path.make_stand_ins(&workspace.stand_ins())?;
        let settings = self.commands.sub_build_settings(self.recipe);
        files::replace(&workspace.sub_build_settings(), settings.as_encoded_bytes(), 0o644)?;
        if self.states_version() {
            self.write_git_stand_in()?;
        }
        Ok(runner)
    }

    pub(super) fn states_version(&self) -> bool {
        self.project.cmake.env.keys().any(|name| name.0 == GIT_DESCRIBE)
    }

    /// The copy of a source has no `.git`. Every other git command goes to the real git, if any.
    fn write_git_stand_in(&self) -> Result<()> {
        let git = self.toolchain.search_path.find("git").unwrap_or("false".into());
        let script = format!(
            "#!/bin/sh\nfor word; do\n  [ \"$word\" = describe ] && exec printf '%s\\n' \"${GIT_DESCRIBE}\"\ndone\nexec {} \"$@\"\n",
            paths::quote(git)
        );
        files::replace(
            &self.commands.workspace.git_stand_in().join("git"),
            script.as_bytes(),
            0o755,
        )
    }

    fn check_inputs(&self) -> Result<()> {
        let list = self.project.subdir.join("CMakeLists.txt");
        for (_, index) in self.sources.iter().filter(|(name, _)| **name == self.project.source) {
            if !index.files.iter().any(|entry| entry.path == list) {
                let error = Error::fault(format!("{} does not exist", show(index.root.join(list))));
                return Err(error.help("`subdir` names the project's folder in the source"));
            }
        }
        let has_clang = self.needs.iter().any(|(_, entry)| entry.path == Path::new("bin/clang"));
        if self.project.cmake.compiler == Compiler::Staged && !has_clang {
            let cause =
                "its compiler is the staged clang, and nothing that it needs installs bin/clang";
            return Err(Error::fault(cause).help("add llvm to `needs`"));
        }
        Ok(())
    }

    pub(super) fn setup(&self) -> Setup<'_> {
        let (workspace, cmake) = (&self.commands.workspace, &self.project.cmake);
        let needs = self.needs.iter().map(|(root, entry)| (*root, entry)).collect();
        let mut mirrors = vec![Mirror::open(workspace.needs(), workspace.state("needs"), needs)];
        // CMake would take a checkout that was once configured in place for the build folder.
        let old_cache = self.project.subdir.join("CMakeCache.txt");
        for (name, source) in self.sources {
            let entries = source.entries().filter(|(_, entry)| entry.path != old_cache).collect();
            mirrors.push(Mirror::open(
                workspace.source(name),
                workspace.source_record(name),
                entries,
            ));
        }
        let text = |words: Vec<&str>| Digest::of(words.join("\0"));
        let (root, toolchain) = (show(&workspace.root), self.toolchain_digest.to_string());
        let mut tools =
            vec![&*root, &toolchain, if self.isolation.is_some() { "isolated" } else { "" }];
        tools.extend(self.sources.iter().map(|(name, _)| name.as_str()));
        tools.extend(cmake.env.iter().flat_map(|(name, value)| [&*name.0, &value.0]));
        let (script, checks) = (
            self.commands.configure().script(),
            Digest::of_value(&(&cmake.expect, &cmake.reject)).to_string(),
        );
        Setup {
            commands: &self.commands,
            store: self.store,
            search_path: &self.toolchain.search_path,
            hidden: self.isolation.as_ref().map_or(&[], |isolation| &isolation.hidden),
            mirrors,
            tools: text(tools),
            configuration: text(
                [&*script, &checks].into_iter().chain(Commands::targets(self.project)).collect(),
            ),
        }
    }
}
