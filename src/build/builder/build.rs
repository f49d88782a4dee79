//! What the build of one component is given.

use std::path::{Path, PathBuf};

use super::commands::Commands;
use super::isolation::Isolation;
use super::jobs::Budget;
use super::launcher::Launcher;
use crate::build::recipe::{Compiler, Project, Recipe};
use crate::build::source::SourceFiles;
use crate::format::digest::Digest;
use crate::format::listing::Entry;
use crate::format::setting::Name;
use crate::model::toolchain::Toolchain;
use crate::store::{Describe, Question, Store};
use crate::sys::paths::show;
use crate::sys::progress::{Event, Phase, Progress};
use crate::sys::{Error, Result};

/// What a build may ask for as it goes.
pub trait Surroundings: Sync {
    fn answer(&self, question: &Question) -> String;
    /// What `git describe` prints in the checkout. `None` if it fails there.
    fn describe(&self, question: &Describe) -> Result<Option<String>>;
    /// The user's launcher, or else the store's ccache, which may have to be fetched.
    fn launcher(&self) -> Option<&Launcher>;
}

pub struct Build<'a> {
    pub recipe: &'a Recipe,
    pub project: &'a Project,
    /// Of all that it is given.
    pub key: Digest,
    pub commands: Commands,
    pub toolchain: &'a Toolchain,
    pub toolchain_digest: Digest,
    pub sources: &'a [(&'a Name, SourceFiles)],
    /// The files of all that it needs, each with the root that holds it.
    pub needs: Vec<(&'a Path, Entry)>,
    pub surroundings: &'a dyn Surroundings,
    /// Why this machine cannot trace a build.
    pub why_untraced: Option<&'a str>,
    pub is_incremental: bool,
    /// No cached object is used.
    pub is_clean: bool,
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

    pub(super) fn check_inputs(&self) -> Result<()> {
        let mut list = self.project.subdir.clone();
        list.extend(self.project.script.is_none().then_some("CMakeLists.txt"));
        for (_, index) in self.sources.iter().filter(|(name, _)| **name == self.project.source) {
            if !index.files.iter().any(|entry| entry.path.starts_with(&list)) {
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
}
