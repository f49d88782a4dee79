//! Reading a stack over the stacks that it extends.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashMap;

use super::component::Recipe;
use super::file::{self, StackFile};
use super::folder::StackFolder;
use super::graph;
use super::list::append_new;
use super::project::{check_settings, override_settings};
use super::source::{Edits, SourceOptions, Stated, is_used};
use super::stack::Stack;
use crate::fetch::Location;
use crate::format::setting::{Name, Word};
use crate::format::toml_file::{self, TomlFile};
use crate::model::manifest::check_exceptions;
use crate::model::toolchain::requirements::check_requirements;
use crate::sys::paths::show;
use crate::sys::{Error, Result};

const EXTENDS_LIMIT: usize = 16;
const COMPONENT_LIMIT: usize = 1000;

/// What has been read so far.
#[derive(Default)]
struct Layers {
    stack: Stack,
    recipes: BTreeMap<Name, Recipe>,
    /// Those of `[sources.NAME]`, which hold for every project that reads the source.
    edits: BTreeMap<Name, Edits>,
    /// The sources that a stack states itself, and does not take from a parent or a recipe.
    own_sources: BTreeSet<Name>,
    inherited_patches: BTreeSet<String>,
}

impl Stack {
    /// `name` is a built-in stack or a folder.
    pub fn load(name: &Path) -> Result<Self> {
        let mut layers = Layers::default();
        layers.read(&StackFolder::open(name, Path::new(""))?, 0)?;
        let count = layers.recipes.len();
        if count == 0 || count > COMPONENT_LIMIT {
            let cause = format!(
                "a stack has from 1 to {COMPONENT_LIMIT} recipes (NAME.toml); this has {count}"
            );
            return Err(Error::new(cause).context(show(name)));
        }
        layers.check_sources()?;
        layers.hand_out_edits()?;
        layers.drop_unused_sources();
        layers.stack.components = graph::order(layers.recipes)?;
        layers.stack.note_overrides();
        Ok(layers.stack)
    }
}

impl Layers {
    fn read(&mut self, folder: &StackFolder, depth: usize) -> Result<()> {
        let mut all = folder.toml_files()?;
        if let Some(index) = all.iter().position(|(stem, _)| stem == "stack") {
            let (_, file) = all.remove(index);
            let written: StackFile = file.parse()?;
            if let Some(Word(parent)) = &written.extends {
                let at_key = |message: String| file.error_at(&["extends"], message);
                if depth == EXTENDS_LIMIT {
                    return Err(at_key(format!(
                        "stacks extend each other in a cycle, or more than {EXTENDS_LIMIT} deep"
                    )));
                }
                let parent = StackFolder::open(parent.as_ref(), &folder.path);
                self.read(&parent.map_err(|error| at_key(error.message()))?, depth + 1)?;
                // A built-in stack has no lock file of its own.
                if self.stack.identity.is_absolute() {
                    self.stack.parent_locks.insert(0, self.stack.lock_file());
                }
            }
            self.read_stack_file(written, &file, folder)?;
        }
        for (stem, file) in all {
            let name =
                Name::try_from(stem).map_err(|cause| Error::new(cause).context(&file.name))?;
            let parent = self.recipes.remove(&name);
            let (recipe, location) = Recipe::read(name.clone(), file, folder, parent)?;
            if let Some(location) = location {
                self.set_source(&name, location);
            }
            self.stack.homes.entry(name.clone()).or_insert_with(|| folder.home());
            self.recipes.insert(name, recipe);
        }
        self.stack.identity = folder.path.clone();
        Ok(())
    }

    fn read_stack_file(
        &mut self,
        written: StackFile,
        file: &TomlFile,
        folder: &StackFolder,
    ) -> Result<()> {
        check_exceptions(file, &written.verify.exceptions)?;
        check_requirements(file, &written.requires)?;
        check_settings(&written.cmake.defines, "defines", file)?;
        let patches = self.edits.values().flat_map(|edits| &edits.patches);
        self.inherited_patches = patches.map(|patch| patch.name.clone()).collect();
        self.own_sources = written.sources.keys().cloned().collect();
        for (name, source) in written.sources {
            self.read_source(name, source, file, folder)?;
        }
        let stack = &mut self.stack;
        if let Some(Word(day)) = written.debian_snapshot {
            let not_a_day =
                |_| file.error_at(&["debian-snapshot"], "write a day as \"YYYY-MM-DD\"");
            stack.debian_snapshot = Some(day.parse().map_err(not_a_day)?);
        }
        let mut apt = written.apt;
        for (index, source) in apt.iter_mut().enumerate() {
            let at_key = |(key, message)| file.error_at(&["apt", &index.to_string(), key], message);
            source.check(&folder.path).map_err(at_key)?;
        }
        if !apt.is_empty() {
            stack.apt = apt;
        }
        override_settings(&mut stack.defines, written.cmake.defines);
        stack.debug_info = written.debug_info.unwrap_or(stack.debug_info);
        stack.rpath = written.rpath.unwrap_or(stack.rpath);
        stack.policy.overlay(written.verify);
        append_new(&mut stack.requires, written.requires);
        Ok(())
    }

    fn read_source(
        &mut self,
        name: Name,
        mut written: file::Source,
        file: &TomlFile,
        folder: &StackFolder,
    ) -> Result<()> {
        let table = ["sources", name.as_str()];
        let of_a_recipe = [
            ("from", written.from.is_some()),
            ("subdir", written.subdir.is_some()),
            ("uses", !written.uses.is_empty()),
            ("also", !written.also.is_empty()),
        ];
        if let Some((key, _)) = of_a_recipe.iter().find(|(_, is_there)| *is_there) {
            let message = format!("`{key}` belongs in the `[source]` of a recipe");
            return Err(file.error_at(&[table[0], table[1], key], message));
        }
        let Stated { location, edits } = Stated::read(&mut written, &table, file, folder)?;
        match location {
            Some(location) => self.set_source(&name, location),
            None if self.stack.sources.contains_key(&name) => {}
            None => return Err(file.error_at(&table, Location::SHAPE)),
        }
        self.edits.entry(name).or_default().extend(edits);
        Ok(())
    }

    /// The edits and versions that were stated for an earlier location say nothing of this one.
    fn set_source(&mut self, name: &Name, (location, options): (Location, SourceOptions)) {
        self.edits.remove(name);
        self.stack.source_options.insert(name.clone(), options);
        if self.stack.sources.insert(name.clone(), location).is_some() {
            self.recipes.values_mut().for_each(|recipe| recipe.forget_version_of(name));
        }
    }

    fn check_sources(&self) -> Result<()> {
        let Stack { sources, source_options, .. } = &self.stack;
        let unknown = |name: &Name| {
            toml_file::unknown("source", name.as_str(), sources.keys().map(Name::as_str))
        };
        for recipe in self.recipes.values() {
            let Some(project) = recipe.project() else { continue };
            if let Some(name) = project.reads.keys().find(|name| !sources.contains_key(name)) {
                return Err(recipe.error_at(&["source", name.as_str()], unknown(name)));
            }
            // An inherited value may name a source that the project no longer reads.
            for (name, value) in project.cmake.defines.iter().chain(&project.cmake.env) {
                let checked = project.check_placeholders(value);
                checked.map_err(|message| recipe.error_at(&["cmake", &name.0], message))?;
            }
        }
        for (name, options) in source_options {
            let Some(from) = &options.rev_from else { continue };
            let cause = match source_options.get(&from.source) {
                None => unknown(&from.source),
                Some(other) if other.rev_from.is_none() => continue,
                Some(_) => format!("`{}` has a `rev-from` itself", from.source),
            };
            return Err(Error::new(cause).context(format!("`rev-from` of the source {name}")));
        }
        Ok(())
    }

    /// Gives each project the edits of its sources, with the patches cut down to what it reads.
    fn hand_out_edits(&mut self) -> Result<()> {
        let mut is_needed = HashMap::default();
        for project in self.recipes.values_mut().filter_map(Recipe::project_mut) {
            for (name, parts) in &project.reads {
                let mut edits = self.edits.get(name).cloned().unwrap_or_default();
                edits.extend(project.edits.remove(name).unwrap_or_default());
                let mut kept = Vec::new();
                for patch in edits.patches {
                    let restricted = patch.restricted(|path| is_used(parts, path));
                    // A parent's patch may be for a component that this stack has replaced.
                    let is_inherited = self.inherited_patches.contains(&patch.name);
                    *is_needed.entry(patch.name).or_insert(is_inherited) |= restricted.is_some();
                    kept.extend(restricted);
                }
                project.edits.insert(name.clone(), Edits { patches: kept, ..edits });
            }
        }
        match is_needed.iter().filter(|(_, is_needed)| !**is_needed).min() {
            Some((patch, _)) => {
                Err(Error::new(format!("{patch} changes no file that a component uses"))
                    .help("the paths in a patch start at the top of the source, not at `subdir`"))
            }
            None => Ok(()),
        }
    }

    /// A parent's source that nothing reads any more would swallow a `--source` of its name.
    fn drop_unused_sources(&mut self) {
        let Stack { sources, source_options, .. } = &mut self.stack;
        let projects = self.recipes.values().filter_map(Recipe::project);
        let mut used = self.own_sources.clone();
        used.extend(projects.flat_map(|project| project.reads.keys().cloned()));
        let holders = source_options.values().filter_map(|options| options.rev_from.as_ref());
        used.extend(holders.map(|from| from.source.clone()));
        sources.retain(|name, _| used.contains(name));
        source_options.retain(|name, _| used.contains(name));
    }
}
