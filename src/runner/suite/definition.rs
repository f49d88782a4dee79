//! What the user named as the suite: a built-in one, a file, a folder, or source files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::built::Built;
use super::file::{KnownFailure, Lit, Programs, Project, SuiteFile};
use super::options::{Goal, Options};
use super::{source, validation};
use crate::cmake::{ctest, lit};
use crate::fetch::Location;
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::format::toml_file::{self, TomlFile};
use crate::model::toolchain::{Toolchain, requirements};
use crate::report::verdict::{Scope, TestResult};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const BUILT_IN: [(&str, &str); 2] = [
    ("rocm-examples", include_str!("../../../recipes/suites/rocm-examples.toml")),
    ("hip-tests", include_str!("../../../recipes/suites/hip-tests.toml")),
];
const FILE_NAME: &str = "suite.toml";
/// The name of a suite of source files.
const FILES: &str = "files";
const LOCK_NAME: &str = "stage.lock";

pub struct Suite {
    pub name: String,
    pub(super) file: SuiteFile,
    /// Of its file, if it has one.
    pub(super) text: String,
    pub(super) source: Location,
    pub(super) lock: PathBuf,
    /// If it is the folder of an earlier `--build-only`.
    pub(super) built: Option<Built>,
}

impl Suite {
    /// A built-in name wins over a folder of that name, which is most likely its checkout.
    pub fn open(words: &[PathBuf]) -> Result<Self> {
        if let [word] = words {
            if let Some((name, text)) = BUILT_IN.iter().find(|(name, _)| word.as_os_str() == *name)
            {
                let file = TomlFile { name: format!("{name}.toml"), text: text.to_string() };
                return Self::read(name, &file, Path::new("."));
            }
            if word.is_dir() {
                return Self::of_folder(word);
            }
            if is_toml(word) {
                return Self::of_file(word);
            }
            if word.extension().is_none() && !word.exists() {
                let names = BUILT_IN.iter().map(|(name, _)| *name);
                let unknown = toml_file::unknown("suite", &show(word), names);
                return Err(Error::new(format!(
                    "{unknown}\n  there is no file or folder of that name either"
                )));
            }
        }
        for word in words {
            if word.is_dir() || is_toml(word) {
                let cause = format!("{} is a suite of its own; test it by itself", show(word));
                return Err(Error::new(cause));
            }
            files::open(word)?;
            refuse_lit_test(word)?;
        }
        let mut file = SuiteFile::default();
        file.programs.push(Programs { named: words.into(), ..Programs::default() });
        Ok(Self::unwritten(FILES, file, Path::new(".")))
    }

    /// Takes the sources from a folder of the user's.
    pub fn use_checkout(&mut self, folder: PathBuf) -> Result<()> {
        if self.built.is_some() {
            return Err(self.is_built_already("--source"));
        }
        self.source = Location::Folder(folder);
        Ok(())
    }

    /// Takes another revision of the suite's repository.
    pub fn use_revision(&mut self, revision: String) -> Result<()> {
        let Location::Git { rev, .. } = &mut self.source else {
            let cause = format!("--rev does not apply: the source of {} is not git", self.name);
            return Err(Error::new(cause));
        };
        *rev = revision;
        Ok(())
    }

    /// Names all that the host lacks at once, before anything is fetched or built.
    pub(super) fn check_requirements(&self) -> Result<()> {
        if self.file.requires.is_empty() {
            return Ok(());
        }
        let stated: Vec<_> = self.file.requires.iter().collect();
        let checked = requirements::check(&Toolchain::find()?, false, &stated);
        checked.map_err(|missing| Error::of(missing).context(&self.name))
    }

    pub(super) fn check_options(&self, options: &Options) -> Result<()> {
        let for_the_run =
            [("--timeout", options.limit.is_some()), ("--retries", options.retries > 0)];
        let misplaced = for_the_run.iter().find(|(_, is_given)| *is_given);
        if let Some((flag, _)) = misplaced.filter(|_| options.goal == Goal::Build) {
            let cause = format!("{flag} does not apply: --build-only runs no test");
            return Err(Error::new(cause).help("give it to the run of the built folder"));
        }
        let given = [
            ("--build-only", options.goal == Goal::Build),
            ("--flag", !options.flags.is_empty()),
            ("--define", !options.defines.is_empty()),
            ("--gpu", options.gpus.iter().any(|target| !self.file.gpu.contains(target))),
        ];
        match given.iter().find(|(_, is_given)| *is_given && self.built.is_some()) {
            Some((flag, _)) => Err(self.is_built_already(flag)),
            None => Ok(()),
        }
    }

    fn is_built_already(&self, flag: &str) -> Error {
        let targets = some_of(&self.file.gpu, usize::MAX);
        Error::new(format!("{flag} does not apply: {} is already built, for {targets}", self.name))
    }

    /// The entry that expects this failure. None excuses a leak, or more than one test at once.
    pub(super) fn known_failure(&self, result: &TestResult) -> Option<&KnownFailure> {
        let status = result.status();
        let can_be_known =
            status.is_failure() && result.scope == Scope::Test && !result.verdict.has_leaked;
        self.file.known_failures.iter().find(|known| {
            can_be_known
                && known.names(&result.name)
                && known.status.is_none_or(|own| own == status)
        })
    }

    /// The folders of the source that hold its tests; none if they may be anywhere.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let subdirs =
            self.file.cmake.iter().map(|one| paths::confine(one.subdir.as_ref()?.0.as_ref()));
        let SuiteFile { programs, script, lit, .. } = &self.file;
        let has_only_projects = programs.is_empty() && script.is_empty() && lit.is_empty();
        subdirs.collect::<Option<_>>().filter(|_| has_only_projects).unwrap_or_default()
    }

    pub fn is_built(&self) -> bool {
        self.built.is_some()
    }

    pub(super) fn is_fetched(&self) -> bool {
        !matches!(self.source, Location::Folder(_))
    }

    fn unwritten(name: &str, file: SuiteFile, folder: &Path) -> Self {
        Self {
            name: name.into(),
            file,
            text: String::new(),
            source: Location::Folder(folder.into()),
            lock: folder.join(LOCK_NAME),
            built: None,
        }
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        if let Some(built) = Built::open(folder)? {
            let suite = Self::unwritten(&built.suite, built.settings(), folder);
            return Ok(Self { built: Some(built), ..suite });
        }
        if folder.join(FILE_NAME).symlink_metadata().is_ok() {
            return Self::of_file(&folder.join(FILE_NAME));
        }
        let (name, real) = (Self::name_of(folder), fs_err::canonicalize(folder)?);
        let mut file = SuiteFile::default();
        let lit_top = real.ancestors().find(|top| lit::is_suite(top));
        let files = Pattern::try_from("*".to_owned()).into_iter().collect();
        if is_cmakes(folder, lit_top.is_some())? {
            file.cmake.push(Project::default());
        } else if let Some(top) = lit_top {
            let subdir: PathBuf = real.strip_prefix(top).unwrap_or(&real).into();
            let (within, left_to_lit) = (subdir.clone(), vec![PathBuf::new()]);
            file.programs.push(Programs { files, within, left_to_lit, ..Programs::default() });
            file.lit.push(Lit { subdir, ..Lit::default() });
            return Ok(Self::unwritten(&name, file, top));
        } else {
            let configurations = source::entries(&real)?.into_iter().map(|(path, _)| path);
            let suites = configurations.filter(|path| lit::is_configuration(path));
            let all = BTreeSet::from_iter(suites.map(|path| paths::parent(&path).to_owned()));
            let is_top = |one: &&PathBuf| !one.ancestors().skip(1).any(|above| all.contains(above));
            let left_to_lit: Vec<PathBuf> = all.iter().filter(is_top).cloned().collect();
            file.lit.extend(
                left_to_lit.iter().map(|top| Lit { subdir: top.clone(), ..Lit::default() }),
            );
            file.programs.push(Programs { files, left_to_lit, ..Programs::default() });
        }
        Ok(Self::unwritten(&name, file, folder))
    }

    fn of_file(path: &Path) -> Result<Self> {
        let file = TomlFile::read(path)?;
        let folder = fs_err::canonicalize(Path::new(".").join(paths::parent(path)))?;
        Self::read(&Self::name_of(path), &file, &folder)
    }

    /// The name that a suite has by its place, whether or not it can be read.
    pub fn name_of(path: &Path) -> String {
        let folder = match path.ends_with(FILE_NAME) {
            true => Path::new(".").join(paths::parent(path)),
            false if path.is_dir() => path.into(),
            false if is_toml(path) => return show(path.file_stem().unwrap_or_default()),
            false => return FILES.into(),
        };
        show(folder.canonicalize().unwrap_or(folder).file_name().unwrap_or_default())
    }

    fn read(name: &str, toml: &TomlFile, folder: &Path) -> Result<Self> {
        let mut file: SuiteFile = toml.parse()?;
        validation::check(&file, toml)?;
        let place = file.source.take().map(|place| Location::read(place, toml, folder, "source"));
        let mut suite = Self::unwritten(name, file, folder);
        suite.text = toml.text.clone();
        suite.source = place.transpose()?.unwrap_or(suite.source);
        Ok(suite)
    }
}

/// As a program it could pass, though its `RUN:` lines fail.
fn refuse_lit_test(file: &Path) -> Result<()> {
    let named = Path::new(".").join(paths::parent(file));
    if !fs_err::canonicalize(&named)?.ancestors().any(lit::is_suite)
        || !files::contains(file, b"RUN:")?
    {
        return Ok(());
    }
    let (folder, name) = (show(named.components().as_path()), paths::name(file));
    Err(Error::new(format!("{} is a lit test, and no program by itself", show(file)))
        .help(format!("name its folder: stage test PREFIX {folder} --only {name}")))
}

/// A lit suite inside a larger project has CMake's files too, but no project or test in them.
fn is_cmakes(folder: &Path, is_lits: bool) -> Result<bool> {
    for (name, sign) in [("CMakeLists.txt", "project("), (ctest::TEST_FILE, "add_test(")] {
        let file = folder.join(name);
        if file.exists() && (!is_lits || files::contains(&file, sign.as_bytes())?) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}
