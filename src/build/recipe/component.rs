//! One component's recipe, checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Package;
use super::file::{Cmake, RecipeFile, Source};
use crate::format::fetch::Location;
use crate::format::pattern::Pattern;
use crate::format::setting::{Name, Settings, Value, Word};
use crate::format::toml_file::TomlFile;
use crate::model::manifest::{Exception, check_exceptions};
use crate::model::toolchain::requirements::Requirement;
use crate::sys::{Error, Result, paths};

#[derive(Debug)]
pub struct Recipe {
    pub name: Name,
    pub version: Option<String>,
    pub license: Option<String>,
    pub needs: Vec<Name>,
    pub provides: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub build_only: Vec<Pattern>,
    /// Each link to add, and its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub exceptions: Vec<Exception>,
    pub requires: Vec<Requirement>,
    pub kind: Kind,
    pub file: TomlFile,
}

#[derive(Debug)]
pub enum Kind {
    Cmake(Box<Project>),
    Prebuilt(Vec<Package>),
}

#[derive(Debug)]
pub struct Project {
    /// The source that holds the project.
    pub source: Name,
    pub subdir: PathBuf,
    /// For that source and any others, the parts that the build reads; none means all.
    pub reads: BTreeMap<Name, Vec<PathBuf>>,
    pub cmake: Cmake,
}

impl Recipe {
    /// Also returns the source that the recipe states itself, which goes by the component's name.
    pub(super) fn read(
        stem: &str,
        file: TomlFile,
        base: &Path,
    ) -> Result<(Self, Option<Location>)> {
        let whole = |message: String| Error::new(message).context(&file.name);
        let name = Name::try_from(stem.to_owned()).map_err(whole)?;
        let written: RecipeFile = file.parse()?;
        check_exceptions(&file, &written.exceptions)?;
        check_requirements(&file, &written.requires)?;
        let (kind, location) = match (written.source, written.packages.is_empty()) {
            (Some(source), true) => {
                project(&name, source, written.cmake.unwrap_or_default(), &file, base)?
            }
            (Some(_), false) => {
                return Err(
                    file.error("packages", "a recipe has `[source]` or `packages`, not both")
                );
            }
            (None, _) if written.cmake.is_some() => {
                return Err(file.error("cmake", "`cmake` needs a `[source]`"));
            }
            (None, true) if written.links.is_empty() => {
                return Err(whole("a recipe needs a `[source]` or `[[packages]]`".into()));
            }
            (None, _) => {
                let packages =
                    written.packages.into_iter().map(|one| Package::read(one, &file, base));
                (Kind::Prebuilt(packages.collect::<Result<_, _>>()?), None)
            }
        };
        let link = |(link, Word(target)): (Word, Word)| {
            let path = inside(&file, &link)?;
            match (path.parent()).and_then(|folder| paths::confine(&folder.join(&target))) {
                Some(_) => Ok((path, target.into())),
                None => Err(file.error(
                    &link.0,
                    "a link's target is relative to the link, and stays in the prefix",
                )),
            }
        };
        let recipe = Self {
            name,
            version: written.version.map(|word| word.0),
            license: written.license.map(|word| word.0),
            needs: written.needs,
            provides: written.provides,
            exclude: written.exclude,
            build_only: written.build_only,
            links: written.links.into_iter().map(link).collect::<Result<_, _>>()?,
            exceptions: written.exceptions,
            requires: written.requires,
            kind,
            file,
        };
        Ok((recipe, location))
    }

    pub fn project(&self) -> Option<&Project> {
        match &self.kind {
            Kind::Cmake(project) => Some(project),
            Kind::Prebuilt(_) => None,
        }
    }
}

fn inside(file: &TomlFile, Word(path): &Word) -> Result<PathBuf> {
    paths::confine(path.as_ref()).ok_or_else(|| {
        file.error(path, format!("`{path}` must be relative, and stay inside its folder"))
    })
}

fn project(
    name: &Name,
    mut source: Source,
    cmake: Cmake,
    file: &TomlFile,
    base: &Path,
) -> Result<(Kind, Option<Location>)> {
    check_settings(file, &cmake.defines)?;
    check_settings(file, &cmake.env)?;
    let (main, location) = match (source.take_place(), source.from) {
        (None, Some(from)) => (from, None),
        (Some(_), Some(_)) => {
            return Err(file.error("from", "`from` names a source of stack.toml, and stands alone"));
        }
        (place, None) => {
            (name.clone(), Some(Location::read(place.unwrap_or_default(), file, base, "source")?))
        }
    };
    let subdir = source.subdir.map(|subdir| inside(file, &subdir)).transpose()?.unwrap_or_default();
    let parts =
        |words: &[Word]| words.iter().map(|word| inside(file, word)).collect::<Result<Vec<_>, _>>();
    let mut reads = BTreeMap::new();
    for (other, words) in source.also {
        reads.insert(other, parts(&words)?);
    }
    let mut own = parts(&source.uses)?;
    if !own.is_empty() {
        own.push(subdir.clone());
    }
    reads.insert(main.clone(), own);
    check_placeholders(file, cmake.defines.values().chain(cmake.env.values()), reads.keys())?;
    Ok((Kind::Cmake(Box::new(Project { source: main, subdir, reads, cmake })), location))
}

/// Other text between two `@` is the project's business, unless it looks like a slip.
fn check_placeholders<'a>(
    file: &TomlFile,
    values: impl Iterator<Item = &'a Value>,
    sources: impl Iterator<Item = &'a Name>,
) -> Result<()> {
    let plain = ["NEEDS", "SOURCE", "BUILD"].map(String::from);
    let known: Vec<String> = plain
        .into_iter()
        .chain(sources.map(|name| format!("SOURCE:{name}")))
        .map(|word| format!("@{word}@"))
        .collect();
    for Value(text) in values {
        for word in text.split('@').skip(1).take(text.matches('@').count().saturating_sub(1)) {
            let written = format!("@{word}@");
            let nearest = known
                .iter()
                .find(|known| strsim::damerau_levenshtein(&written.to_uppercase(), known) <= 1);
            let hint = match nearest {
                _ if known.contains(&written) => continue,
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None if word.starts_with("SOURCE:") => {
                    "list that source under [source.also]".into()
                }
                None => continue,
            };
            return Err(file.error(&written, format!("unknown placeholder `{written}`; {hint}")));
        }
    }
    Ok(())
}

pub(super) fn check_settings(file: &TomlFile, settings: &Settings) -> Result<()> {
    const OURS: [&str; 3] = ["CMAKE_INSTALL_PREFIX", "CMAKE_INSTALL_LIBDIR", "DESTDIR"];
    for (Word(name), value) in settings {
        let bare = name.split(':').next().unwrap_or(name);
        if name.contains(['=', ' ']) {
            return Err(file.error(name, format!("`{name}` is not the name of a variable")));
        }
        if OURS.contains(&bare) && (bare, value.0.as_str()) != ("CMAKE_INSTALL_LIBDIR", "lib") {
            return Err(file.error(name, format!("stage sets {bare} itself; remove it")));
        }
    }
    Ok(())
}

pub(super) fn check_requirements(file: &TomlFile, all: &[Requirement]) -> Result<()> {
    const SHAPE: &str =
        "a requirement has one of `tool`, `header`, `pkg-config` and `python-module`";
    match all.iter().find(|requirement| requirement.subjects().count() != 1) {
        Some(bad) => Err(file.error(bad.subjects().next().unwrap_or("requires"), SHAPE)),
        None => Ok(()),
    }
}
