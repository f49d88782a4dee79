//! The folder of `--build-only`: what was built, the source that its tests may read, and the plan.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::{KnownFailure, SuiteFile};
use super::output::{BUILT, PLAN, SOURCE};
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
    pub build: Vec<Text>,
    pub tree: Vec<Text>,
    /// Empty if the source was not taken along.
    pub source: Vec<Text>,
    /// Further folders that were taken along, each by one name.
    #[serde(default)]
    pub others: Vec<Text>,
}

/// In the build folder: the copy of one of [`Places::others`].
pub fn other_folder(build: &Path, index: usize) -> PathBuf {
    build.join(format!("other-{index}"))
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
        let Places { build: builds, tree: trees, source: sources, others } = &self.was_at;
        let source = build.join(SOURCE);
        let all = [(builds, build), (trees, tree), (sources, &*source)].into_iter();
        let pairs =
            all.flat_map(|(names, new)| names.iter().map(move |old| ((&old.0).into(), new.into())));
        let others = others.iter().enumerate();
        let others = others.map(|(index, old)| ((&old.0).into(), other_folder(build, index)));
        Moves::new(pairs.chain(others).collect())
    }

    pub fn variables(&self, build: &Path, tree: &Path) -> Variables {
        let pairs = self.variables.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
        let (mut variables, moves): (Variables, _) = (pairs.collect(), self.moves(build, tree));
        variables.values_mut().for_each(|value| moves.apply(value));
        variables
    }
}
