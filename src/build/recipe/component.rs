//! One component's recipe, checked, and merged with the one that it inherits.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::builtin;
use super::file::RecipeFile;
use super::folder::StackFolder;
use super::list::append_new;
use super::package::Package;
use super::project::Project;
use super::source::{self, SourceOptions};
use crate::build::patch::Patch;
use crate::fetch::Location;
use crate::format::pattern::Pattern;
use crate::format::setting::{Name, Word};
use crate::format::toml_file::TomlFile;
use crate::model::manifest::{Exception, check_exceptions};
use crate::model::toolchain::requirements::{Requirement, check_requirements};
use crate::sys::{Error, Result, paths};

#[derive(Debug)]
pub struct Recipe {
    pub name: Name,
    pub version: Option<String>,
    pub license: Option<String>,
    pub needs: Vec<Name>,
    pub provides: Vec<Pattern>,
    /// What it replaces whole in the tree of `--onto`.
    pub owns: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
    pub build_only: Vec<Pattern>,
    /// Whether a `.deb` stays in `opt/rocm-X`, if the recipe says.
    pub keeps_opt: Option<bool>,
    /// Each link to add, and its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub exceptions: Vec<Exception>,
    pub requires: Vec<Requirement>,
    pub kind: Kind,
    /// For its packages. A project's patches are among its `edits`.
    pub patches: Vec<Patch>,
    /// Those that it inherits, then its own.
    files: Vec<TomlFile>,
}

#[derive(Debug)]
pub enum Kind {
    Project(Box<Project>),
    Prebuilt(Vec<Package>),
}

/// The patchelf or ccache to use on a machine that has none.
pub fn pinned_tool(name: &str) -> Result<Recipe> {
    let text = if name == "ccache" { builtin::CCACHE } else { builtin::PATCHELF };
    let file = TomlFile { name: format!("{name}.toml"), text: text.into() };
    let name = Name::try_from(name.to_owned()).map_err(Error::new)?;
    Ok(Recipe::read(name, file, &StackFolder::default(), None)?.0)
}

impl Recipe {
    fn empty(name: Name) -> Self {
        Self {
            name,
            version: None,
            license: None,
            needs: Vec::new(),
            provides: Vec::new(),
            owns: Vec::new(),
            exclude: Vec::new(),
            build_only: Vec::new(),
            keeps_opt: None,
            links: BTreeMap::new(),
            exceptions: Vec::new(),
            requires: Vec::new(),
            kind: Kind::Prebuilt(Vec::new()),
            patches: Vec::new(),
            files: Vec::new(),
        }
    }

    /// `parent` is the recipe of this name in the stack that `folder` extends.
    ///
    /// Also returns the source that the recipe states itself, which goes by the component's name.
    pub(super) fn read(
        name: Name,
        file: TomlFile,
        folder: &StackFolder,
        parent: Option<Self>,
    ) -> Result<(Self, Option<(Location, SourceOptions)>)> {
        let mut written: RecipeFile = file.parse()?;
        check_exceptions(&file, &written.exceptions)?;
        check_requirements(&file, &written.requires)?;
        let mut recipe = match (written.inherit, parent) {
            (false, _) => Self::empty(name),
            (true, Some(parent)) => parent,
            (true, None) => {
                let message = format!("there is no `{name}` to inherit");
                let help = "`extends` in stack.toml must name a stack with a recipe of this name";
                return Err(file.error_at(&["inherit"], message).help(help));
            }
        };
        let location = recipe.add_contents(&mut written, &file, folder)?;
        for (link, Word(target)) in written.links {
            let path = source::relative(&file, "links", &link)?;
            if path.parent().and_then(|folder| paths::confine(&folder.join(&target))).is_none() {
                let message = "a link's target is relative to the link, and stays in the prefix";
                return Err(file.error_at(&["links", &link.0], message));
            }
            recipe.links.insert(path, target.into());
        }
        if matches!(&recipe.kind, Kind::Prebuilt(all) if all.is_empty()) && recipe.links.is_empty()
        {
            let error = Error::new("a recipe needs a `[source]` or `[[packages]]`");
            return Err(error.context(&file.name));
        }
        recipe.version = written.version.map(|word| word.0).or(recipe.version);
        recipe.license = written.license.map(|word| word.0).or(recipe.license);
        append_new(&mut recipe.needs, written.needs);
        append_new(&mut recipe.requires, written.requires);
        recipe.provides.extend(written.provides);
        recipe.owns.extend(written.owns);
        recipe.exclude.extend(written.exclude);
        recipe.build_only.extend(written.build_only);
        recipe.exceptions.extend(written.exceptions);
        recipe.keeps_opt = written.keep_opt.or(recipe.keeps_opt);
        recipe.check_opt(&file)?;
        recipe.files.push(file);
        Ok((recipe, location))
    }

    /// Before 0.2, any path in `opt` meant `keep-opt`. Such a recipe must not get another tree unasked.
    fn check_opt(&self, file: &TomlFile) -> Result<()> {
        if self.keeps_opt.is_some() || !self.packages().iter().any(Package::may_be_deb) {
            return Ok(());
        }
        let globs = [&self.provides, &self.exclude, &self.build_only].into_iter().flatten();
        let globs = globs.chain(self.packages().iter().flat_map(|package| &package.include));
        let globs = globs.chain(self.exceptions.iter().map(|exception| &exception.path));
        let links = self.links.iter().flat_map(|(link, target)| {
            [link.clone(), paths::confine(&paths::parent(link).join(target)).unwrap_or_default()]
        });
        let patched = self.patches.iter().flat_map(|patch| patch.paths().map(PathBuf::from));
        let mut all = globs.map(|glob| glob.to_string().into()).chain(links).chain(patched);
        let Some(path) = all.find(|path: &PathBuf| path.starts_with("opt")) else { return Ok(()) };
        let path = paths::show(path);
        let message = format!("the recipe names `{path}`, but a .deb moves out of opt/rocm-X");
        let help = "add `keep-opt = true` at the top to leave it there, or `keep-opt = false`";
        Err(file.error_at(&[&path], message).help(help))
    }

    /// Takes what the component is made from: its source or packages, and their patches.
    fn add_contents(
        &mut self,
        written: &mut RecipeFile,
        file: &TomlFile,
        folder: &StackFolder,
    ) -> Result<Option<(Location, SourceOptions)>> {
        let patches = folder.patches(&written.patches, file)?;
        if written.source.is_some() && !written.packages.is_empty() {
            return Err(
                file.error_at(&["packages"], "a recipe has `[source]` or `packages`, not both")
            );
        }
        let is_project =
            written.source.is_some() || (self.project().is_some() && written.packages.is_empty());
        for (key, has) in [("cmake", written.cmake.is_some()), ("script", written.script.is_some())]
        {
            if has && !is_project {
                return Err(file.error_at(&[key], format!("`{key}` needs a `[source]`")));
            }
        }
        let (project, mut packages) =
            match std::mem::replace(&mut self.kind, Kind::Prebuilt(Vec::new())) {
                Kind::Project(project) => (Some(*project), Vec::new()),
                Kind::Prebuilt(packages) => (None, packages),
            };
        if is_project != project.is_some() {
            (self.version, self.patches) = (None, Vec::new());
        }
        if !is_project {
            for (index, package) in written.packages.drain(..).enumerate() {
                packages.push(Package::read(package, index, file, &folder.path)?);
            }
            self.kind = Kind::Prebuilt(packages);
            self.patches.extend(patches);
            return Ok(None);
        }
        let (source, cmake) = (written.source.take(), written.cmake.take());
        let mut read =
            Project::read(&self.name, source.unwrap_or_default(), project, file, folder)?;
        if let Some(script) = written.script.take() {
            read.project.set_script(script, file)?;
        }
        read.project.add_cmake(cmake.unwrap_or_default(), file)?;
        read.project.own_edits().patches.extend(patches);
        if read.is_another_source {
            self.version = None;
        }
        self.kind = Kind::Project(Box::new(read.project));
        Ok(read.location)
    }

    pub fn packages(&self) -> &[Package] {
        match &self.kind {
            Kind::Project(_) => &[],
            Kind::Prebuilt(packages) => packages,
        }
    }

    pub fn project(&self) -> Option<&Project> {
        match &self.kind {
            Kind::Project(project) => Some(project),
            Kind::Prebuilt(_) => None,
        }
    }

    pub(super) fn project_mut(&mut self) -> Option<&mut Project> {
        match &mut self.kind {
            Kind::Project(project) => Some(project),
            Kind::Prebuilt(_) => None,
        }
    }

    /// The version that it states says nothing of another location or revision of its source.
    pub(super) fn forget_version_of(&mut self, source: &Name) {
        if self.project().is_some_and(|project| project.source == *source) {
            self.version = None;
        }
    }

    /// An error at the last of its files that holds this path of keys and values.
    pub fn error_at(&self, path: &[&str], message: impl Into<String>) -> Error {
        let holder = self.files.iter().rev().find(|file| file.holds(path));
        holder.or(self.files.last()).expect("a recipe is read from a file").error_at(path, message)
    }
}
