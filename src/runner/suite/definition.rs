//! What the user named as the suite: a built-in one, a file, a folder, or source files.

use std::path::{Path, PathBuf};

use super::file::{Programs, Project, SuiteFile};
use crate::cmake::ctest;
use crate::fetch::Location;
use crate::format::pattern::Pattern;
use crate::format::toml_file::{self, TomlFile};
use crate::model::toolchain::{Toolchain, requirements};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const BUILT_IN: [(&str, &str); 2] = [
    ("rocm-examples", include_str!("../../../recipes/suites/rocm-examples.toml")),
    ("hip-tests", include_str!("../../../recipes/suites/hip-tests.toml")),
];
const FILE_NAME: &str = "suite.toml";
const LOCK_NAME: &str = "stage.lock";

pub struct Suite {
    pub(super) name: String,
    pub(super) file: SuiteFile,
    pub(super) source: Location,
    pub(super) lock: PathBuf,
}

impl Suite {
    /// A built-in name wins over a folder of that name, which is most likely its checkout.
    pub fn open(words: &[PathBuf]) -> Result<Self> {
        let is_toml =
            |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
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
        }
        let mut file = SuiteFile::default();
        file.programs.push(Programs { named: words.into(), ..Programs::default() });
        Ok(Self::unwritten("files", file, Path::new(".")))
    }

    /// Takes the sources from a folder of the user's.
    pub fn use_checkout(&mut self, folder: PathBuf) {
        self.source = Location::Folder(folder);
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

    /// The folders of the source that hold its tests; none if they may be anywhere.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        let subdirs =
            self.file.cmake.iter().map(|one| paths::confine(one.subdir.as_ref()?.0.as_ref()));
        subdirs.collect::<Option<_>>().filter(|_| self.file.programs.is_empty()).unwrap_or_default()
    }

    pub(super) fn is_fetched(&self) -> bool {
        !matches!(self.source, Location::Folder(_))
    }

    fn unwritten(name: &str, file: SuiteFile, folder: &Path) -> Self {
        Self {
            name: name.into(),
            file,
            source: Location::Folder(folder.into()),
            lock: folder.join(LOCK_NAME),
        }
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        if folder.join(FILE_NAME).symlink_metadata().is_ok() {
            return Self::of_file(&folder.join(FILE_NAME));
        }
        let mut file = SuiteFile::default();
        if ["CMakeLists.txt", ctest::TEST_FILE].iter().any(|list| folder.join(list).exists()) {
            file.cmake.push(Project::default());
        } else {
            let files = Pattern::try_from("*".to_owned()).into_iter().collect();
            file.programs.push(Programs { files, ..Programs::default() });
        }
        Ok(Self::unwritten(&folder_name(folder)?, file, folder))
    }

    fn of_file(path: &Path) -> Result<Self> {
        let file = TomlFile::read(path)?;
        let folder = fs_err::canonicalize(Path::new(".").join(paths::parent(path)))?;
        match path.ends_with(FILE_NAME) {
            true => Self::read(&folder_name(&folder)?, &file, &folder),
            false => Self::read(&show(path.file_stem().unwrap_or_default()), &file, &folder),
        }
    }

    fn read(name: &str, toml: &TomlFile, folder: &Path) -> Result<Self> {
        let mut file: SuiteFile = toml.parse()?;
        check(&file, toml)?;
        let place = file.source.take().map(|place| Location::read(place, toml, folder, "source"));
        let mut suite = Self::unwritten(name, file, folder);
        suite.source = place.transpose()?.unwrap_or(suite.source);
        Ok(suite)
    }
}

fn folder_name(folder: &Path) -> Result<String> {
    Ok(show(fs_err::canonicalize(folder)?.file_name().unwrap_or_default()))
}

fn check(file: &SuiteFile, toml: &TomlFile) -> Result<()> {
    if file.cmake.is_empty() && file.programs.is_empty() {
        let message = "a suite needs a `[[cmake]]` or a `[[programs]]` table";
        return Err(Error::new(message).context(&toml.name));
    }
    requirements::check_requirements(toml, &file.requires)?;
    let refuse = |table: &str, index: usize, key: &str, message: &str| {
        Err(toml.error_at(&[table, &index.to_string(), key], message))
    };
    for (index, group) in file.programs.iter().enumerate() {
        if group.files.is_empty() {
            return refuse("programs", index, "files", "`programs` needs `files`");
        }
        if group.expect.as_ref().is_some_and(|text| text.trim().is_empty()) {
            let message = "`expect` is empty, so it would always match";
            return refuse("programs", index, "expect", message);
        }
    }
    for (index, project) in file.cmake.iter().enumerate() {
        if project.subdir.as_ref().is_some_and(|subdir| paths::confine(subdir.0.as_ref()).is_none())
        {
            let message = "`subdir` must be relative, and stay inside the source";
            return refuse("cmake", index, "subdir", message);
        }
        if !project.programs.is_empty() && (project.tests.is_some() || project.exclude.is_some()) {
            let message = "`programs` replaces CTest, so `tests` and `exclude` do not apply";
            return refuse("cmake", index, "programs", message);
        }
    }
    Ok(())
}
