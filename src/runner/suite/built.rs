//! The folder of `--build-only`: what was built, the source that its tests may read, and the plan.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::{KnownFailure, SuiteFile};
use super::output::{BUILT, PLAN};
use super::plan::{Kind, Part, Test};
use super::relocate::Moves;
use crate::cmake::ctest::Text;
use crate::format::json::{self, Format};
use crate::model::rocm::GpuTarget;
use crate::sys::environment::Variables;
use crate::sys::{Error, Result, files};

#[derive(Serialize, Deserialize)]
pub struct Built {
    pub version: Format<1>,
    pub suite: String,
    pub gpus: Vec<GpuTarget>,
    pub timeout: Option<std::num::NonZeroU32>,
    pub informational: bool,
    pub serial: bool,
    pub known_failures: Vec<KnownFailure>,
    pub variables: Vec<(Text, Text)>,
    pub was_at: Places,
    /// An artifact store may drop the execute bits.
    pub executables: Vec<Text>,
    pub parts: Vec<Part>,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// Each by all the names that the build knew it by.
#[derive(Serialize, Deserialize)]
pub struct Places {
    /// Those that were taken along, each with its place in the built folder.
    pub folders: Vec<(Text, Text)>,
    /// In the built folder: what was the output's build folder, if anything was made there.
    pub build_place: Option<Text>,
    pub tree: Vec<Text>,
    /// In the built folder: where relative paths to the tree lead.
    pub tree_place: Option<Text>,
}

impl Built {
    /// `None` if `folder` is neither the output of `--build-only` nor the built folder in that.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let places = [folder.join(BUILT), folder.into()];
        let Some(folder) = places.into_iter().find(|place| place.join(PLAN).exists()) else {
            return Ok(None);
        };
        let built: Self = json::load(&folder.join(PLAN))?;
        let lacks_command = |test: &&Test| {
            test.words.is_empty() && matches!(test.kind, Kind::Program { .. } | Kind::Script { .. })
        };
        if let Some(test) = built.parts.iter().flat_map(|part| &part.tests).find(lacks_command) {
            let error = Error::new(format!("the test {} has no command", test.name));
            return Err(files::naming(&folder.join(PLAN))(error));
        }
        Ok(Some(Self { folder: fs_err::canonicalize(folder)?, ..built }))
    }

    /// What still counts of the suite's file.
    pub fn settings(&self) -> SuiteFile {
        let mut file = SuiteFile::default();
        (file.gpu, file.timeout) = (self.gpus.clone(), self.timeout);
        (file.informational, file.serial) = (self.informational, self.serial);
        file.known_failures = self.known_failures.clone();
        file
    }

    pub fn moves(&self, build: &Path, tree: &Path) -> Moves {
        Moves::new(self.places(build, tree))
    }

    /// Each old folder with its new place.
    pub fn places(&self, build: &Path, tree: &Path) -> Vec<(PathBuf, PathBuf)> {
        let folders = self.was_at.folders.iter().map(|(old, place)| (old, build.join(&place.0)));
        let trees = self.was_at.tree.iter().map(|old| (old, tree.into()));
        folders.chain(trees).map(|(old, new)| ((&old.0).into(), new)).collect()
    }

    pub fn variables(&self, build: &Path, tree: &Path) -> Variables {
        let pairs = self.variables.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
        let (mut variables, moves): (Variables, _) = (pairs.collect(), self.moves(build, tree));
        variables.values_mut().for_each(|value| moves.apply(value));
        variables
    }
}
