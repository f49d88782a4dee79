//! A stack: its recipes in build order, and what they share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::component::{check_requirements, check_settings};
use super::file::{DebugInfo, StackFile};
use super::{Kind, Recipe, builtin, graph};
use crate::format::fetch::Location;
use crate::format::report::some_of;
use crate::format::setting::{Name, Settings};
use crate::format::toml_file::{self, TomlFile};
use crate::model::manifest::{Policy, check_exceptions};
use crate::model::toolchain::requirements::Requirement;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const EXTENDS_LIMIT: usize = 16;
const COMPONENT_LIMIT: usize = 1000;

#[derive(Debug, Default)]
pub struct Stack {
    /// Its real folder, or its built-in name. Build folders belong to one stack.
    pub identity: PathBuf,
    pub components: Vec<Recipe>,
    pub sources: BTreeMap<Name, Location>,
    pub defines: Settings,
    pub debug_info: DebugInfo,
    pub rpath: bool,
    pub policy: Policy,
    pub requires: Vec<Requirement>,
}

impl Stack {
    /// `name` is a built-in stack or a folder.
    pub fn load(name: &Path) -> Result<Self> {
        let (mut stack, mut recipes) = (Self::default(), BTreeMap::new());
        stack.read(name, Path::new(""), &mut recipes, 0)?;
        if recipes.is_empty() || recipes.len() > COMPONENT_LIMIT {
            let cause = format!(
                "a stack has from 1 to {COMPONENT_LIMIT} recipes (NAME.toml); this has {}",
                recipes.len()
            );
            return Err(Error::new(format!("{}: {cause}", show(name))));
        }
        stack.components = graph::order(recipes)?;
        for recipe in &stack.components {
            let mut read = recipe.project().into_iter().flat_map(|project| project.reads.keys());
            if let Some(source) = read.find(|source| !stack.sources.contains_key(source)) {
                let message = toml_file::unknown(
                    "source",
                    source.as_str(),
                    stack.sources.keys().map(Name::as_str),
                );
                return Err(recipe.file.error(source.as_str(), message));
            }
        }
        Ok(stack)
    }

    /// Lays one stack over what has been read so far, after the stack that it extends.
    fn read(
        &mut self,
        name: &Path,
        base: &Path,
        recipes: &mut BTreeMap<Name, Recipe>,
        depth: usize,
    ) -> Result<()> {
        let (identity, mut all) = match name.to_str().and_then(builtin::files) {
            Some(all) => (name.to_owned(), all),
            None => read_folder(&base.join(name))?,
        };
        if let Some(index) = all.iter().position(|(stem, _)| stem == "stack") {
            let (_, file) = all.remove(index);
            let written: StackFile = file.parse()?;
            if let Some(parent) = &written.extends {
                let at_key = |message: String| file.error("extends", message);
                if depth == EXTENDS_LIMIT {
                    return Err(at_key(format!(
                        "stacks extend each other in a cycle, or more than {EXTENDS_LIMIT} deep"
                    )));
                }
                self.read(parent.0.as_ref(), &identity, recipes, depth + 1).map_err(|error| {
                    match error.find::<NotAStack>() {
                        Some(cause) => at_key(cause.to_string()),
                        None => error,
                    }
                })?;
            }
            self.overlay(written, &file, &identity)?;
        }
        for (stem, file) in all {
            let (recipe, location) = Recipe::read(&stem, file, &identity)?;
            self.sources.extend(location.map(|location| (recipe.name.clone(), location)));
            recipes.insert(recipe.name.clone(), recipe);
        }
        self.identity = identity;
        Ok(())
    }

    fn overlay(&mut self, written: StackFile, file: &TomlFile, base: &Path) -> Result<()> {
        check_exceptions(file, &written.verify.exceptions)?;
        check_requirements(file, &written.requires)?;
        check_settings(file, &written.cmake.defines)?;
        for (name, place) in written.sources {
            let location = Location::read(place, file, base, name.as_str())?;
            self.sources.insert(name, location);
        }
        self.defines.extend(written.cmake.defines);
        self.debug_info = written.debug_info.unwrap_or(self.debug_info);
        self.rpath = written.rpath.unwrap_or(self.rpath);
        self.policy.overlay(written.verify);
        self.requires.extend(written.requires);
        Ok(())
    }

    /// Beside the stack, or for a built-in one in the working folder.
    pub fn lock_file(&self) -> PathBuf {
        let folder = if self.identity.is_absolute() { &self.identity } else { Path::new(".") };
        folder.join("stage.lock")
    }

    pub fn component(&self, name: &str) -> Result<&Recipe> {
        let names = self.components.iter().map(|recipe| recipe.name.as_str());
        let found = self.components.iter().find(|recipe| recipe.name.as_str() == name.trim());
        found.ok_or_else(|| Error::new(toml_file::unknown("component", name, names)))
    }

    /// `roots` and all that they need, in build order.
    pub fn with_needs<'a>(&'a self, roots: &[Name]) -> impl Iterator<Item = &'a Recipe> + use<'a> {
        let wanted = graph::closure(&self.components, roots);
        self.components.iter().filter(move |recipe| wanted.contains(&recipe.name))
    }

    /// `--source NAME=PATH`, for a source of the stack or for one component alone.
    pub fn use_checkout(&mut self, name: &str, checkout: &Path) -> Result<()> {
        let folder = checkout.canonicalize().map_err(files::naming(checkout))?;
        let name = Name::try_from(name.to_owned()).map_err(Error::new)?;
        let is_shared = self.sources.contains_key(&name);
        let recipe = self.components.iter_mut().find(|recipe| recipe.name == name);
        match recipe.map(|recipe| &mut recipe.kind) {
            Some(Kind::Cmake(project)) if !is_shared || project.source == name => {
                let mut parts = project.reads.remove(&project.source).unwrap_or_default();
                // The project's own folder is as good as the monorepo around it.
                if !folder.join(&project.subdir).exists() && folder.join("CMakeLists.txt").exists()
                {
                    (project.subdir, parts) = Default::default();
                }
                project.reads.insert(name.clone(), parts);
                project.source = name.clone();
            }
            _ if is_shared => {}
            Some(_) => {
                return Err(Error::new(format!(
                    "--source: {name} is prebuilt in this stack, and has no source"
                )));
            }
            None => {
                let built = self.components.iter().filter(|recipe| recipe.project().is_some());
                let known = self.sources.keys().chain(built.map(|recipe| &recipe.name));
                let known: std::collections::BTreeSet<&str> = known.map(Name::as_str).collect();
                return Err(Error::new(toml_file::unknown("source", name.as_str(), known)));
            }
        }
        self.sources.insert(name, Location::Folder(folder));
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum NotAStack {
    #[error("{0} is a file; a stack is the folder that holds the recipes")]
    File(String),
    #[error("{0} is neither a folder nor a built-in stack ({known})", known = some_of(builtin::names(), usize::MAX))]
    Absent(String),
}

fn read_folder(folder: &Path) -> Result<(PathBuf, Vec<(String, TomlFile)>)> {
    if !folder.is_dir() {
        let cause = if folder.is_file() { NotAStack::File } else { NotAStack::Absent };
        return Err(Error::of(cause(show(folder))));
    }
    fs_err::read_dir(folder)?;
    let mut all = Vec::new();
    for path in files::list(folder) {
        let is_recipe = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        // Editors and macOS leave hidden files with the same ending.
        if is_recipe && !paths::name(&path).starts_with('.') {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            all.push((stem.into(), TomlFile::read(&path)?));
        }
    }
    Ok((fs_err::canonicalize(folder)?, all))
}
