//! A stack: its recipes in build order, what they share, and the command line's changes to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::component::Recipe;
use super::file::DebugInfo;
use super::graph;
use super::project::{Project, check_setting, override_settings, separator_of, untyped};
use super::source::SourceOptions;
use crate::fetch::Location;
use crate::fetch::resolve::AptSource;
use crate::format::setting::{Name, Settings, Value, Word};
use crate::format::toml_file;
use crate::model::manifest::Policy;
use crate::model::toolchain::requirements::Requirement;
use crate::sys::{Error, Result, files, paths};

#[derive(Debug, Default)]
pub struct Stack {
    /// Its real folder, or its built-in name.
    pub identity: PathBuf,
    pub(super) homes: BTreeMap<Name, PathBuf>,
    pub components: Vec<Recipe>,
    pub sources: BTreeMap<Name, Location>,
    pub source_options: BTreeMap<Name, SourceOptions>,
    /// A day on which Debian's archive held the files that the stack names.
    pub debian_snapshot: Option<jiff::civil::Date>,
    /// Where Debian packages are looked up by name. Empty means the machine's own sources.
    pub apt: Vec<AptSource>,
    /// The lock files of the stacks that it extends, the nearest first.
    pub parent_locks: Vec<PathBuf>,
    pub defines: Settings,
    pub debug_info: DebugInfo,
    pub rpath: bool,
    pub policy: Policy,
    pub requires: Vec<Requirement>,
    /// The defines that have taken the place of another value.
    pub overrides: Vec<Override>,
}

#[derive(Debug)]
pub struct Override {
    pub component: Name,
    name: String,
    value: String,
    earlier: String,
    /// Otherwise the value is the recipe's, and the earlier one the stack's.
    is_from_flag: bool,
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { component, name, value, earlier, is_from_flag } = self;
        let (whose, other) =
            if *is_from_flag { ("-D", "") } else { ("its recipe's", "the stack's ") };
        let [value, earlier] = [value, earlier].map(paths::quote);
        write!(f, "{component}: {whose} {name}={value} overrides {other}{earlier}")
    }
}

impl Stack {
    /// Beside the stack, or for a built-in one in the working folder.
    pub fn lock_file(&self) -> PathBuf {
        let folder = if self.identity.is_absolute() { &self.identity } else { Path::new(".") };
        folder.join("stage.lock")
    }

    /// The first stack of the `extends` chain that has this component. Its build folder is that one's.
    pub fn home_of(&self, component: &Name) -> &Path {
        self.homes.get(component).unwrap_or(&self.identity)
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
        match recipe.map(Recipe::project_mut) {
            Some(Some(project)) if !is_shared || project.source == name => {
                project.move_to(&name, &folder);
            }
            _ if is_shared => {}
            Some(_) => {
                let cause = format!("{name} is prebuilt in this stack, and has no source");
                return Err(Error::new(cause).context("--source"));
            }
            None => {
                let built = self.components.iter().filter(|recipe| recipe.project().is_some());
                let known = self.sources.keys().chain(built.map(|recipe| &recipe.name));
                let known = BTreeSet::from_iter(known.map(Name::as_str));
                return Err(Error::new(toml_file::unknown("source", name.as_str(), known)));
            }
        }
        self.source_options.remove(&name);
        self.sources.insert(name, Location::Folder(folder));
        Ok(())
    }

    /// `--rev SOURCE=REV`.
    pub fn use_revision(&mut self, name: &str, revision: &str) -> Result<()> {
        let Word(revision) = Word::try_from(revision.to_owned()).map_err(Error::new)?;
        let Some((name, location)) =
            self.sources.iter_mut().find(|(own, _)| own.as_str() == name.trim())
        else {
            let known = self.sources.keys().map(Name::as_str);
            let error = Error::new(toml_file::unknown("source", name, known));
            return Err(match self.component(name).ok().and_then(Recipe::project) {
                Some(project) => error.help(format!("{name} is built from `{}`", project.source)),
                None => error,
            });
        };
        let Location::Git { rev, .. } = location else {
            let error = Error::new(format!("the source {name} is not a git repository"));
            return Err(
                error.help(format!("check that revision out, and pass --source {name}=PATH"))
            );
        };
        *rev = revision;
        self.source_options.remove(name);
        self.components.iter_mut().for_each(|recipe| recipe.forget_version_of(name));
        Ok(())
    }

    /// `-D COMPONENT:NAME=VALUE`.
    pub fn define(&mut self, component: &str, name: &str, value: &str) -> Result<()> {
        let component = self.component(component)?.name.clone();
        let recipe = self.components.iter_mut().find(|recipe| recipe.name == component);
        let Some(project) = recipe.and_then(Recipe::project_mut) else {
            return Err(Error::new(format!("{component} is prebuilt, and is not configured")));
        };
        if project.script.is_some() {
            return Err(Error::new(format!("a script builds {component}, and reads no define")));
        }
        let name = Word::try_from(name.to_owned()).map_err(Error::new)?;
        let mut value = Value(value.into());
        check_setting(&name.0, &value).map_err(Error::new)?;
        project.check_placeholders(&value).map_err(Error::new)?;
        let own = value_of(&project.cmake.defines, &name);
        if let (Some(own), Some(separator)) = (own, separator_of(&name.0)) {
            value.0 = [own.0.as_str(), &value.0].join(separator);
        }
        let earlier = own.or(value_of(&self.defines, &name));
        self.overrides.retain(|one| one.component != component || one.name != untyped(&name.0));
        self.overrides.extend(Override::of(&component, &name, &value, earlier, true));
        project.cmake.from_flags.push(untyped(&name.0).into());
        override_settings(&mut project.cmake.defines, [(name, value)].into());
        Ok(())
    }

    /// The stack's defines that reach a project. None reaches a script.
    pub fn shared_defines(&self, project: &Project) -> impl Iterator<Item = (&Word, &Value)> {
        let is_cmake = project.script.is_none();
        self.defines.iter().filter(move |_| is_cmake)
    }

    /// What the stack, the recipe and `-D` define for a project, as they are written.
    pub fn defines_of(&self, project: &Project) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        for (Word(name), Value(value)) in self.shared_defines(project).chain(&project.cmake.defines)
        {
            let value = match (all.get(untyped(name)), separator_of(name)) {
                (Some(earlier), Some(separator)) => format!("{earlier}{separator}{value}"),
                _ => value.clone(),
            };
            all.insert(untyped(name).to_owned(), value);
        }
        all
    }

    /// Finds the defines of the stack that a recipe gives another value.
    pub(super) fn note_overrides(&mut self) {
        for recipe in &self.components {
            for (name, value) in recipe.project().iter().flat_map(|project| &project.cmake.defines)
            {
                let shared = value_of(&self.defines, name);
                self.overrides.extend(Override::of(&recipe.name, name, value, shared, false));
            }
        }
    }
}

impl Override {
    fn of(
        component: &Name,
        Word(name): &Word,
        Value(value): &Value,
        earlier: Option<&Value>,
        is_from_flag: bool,
    ) -> Option<Self> {
        let Value(earlier) = earlier.filter(|_| separator_of(name).is_none())?;
        (earlier != value).then(|| Self {
            component: component.clone(),
            name: untyped(name).into(),
            value: value.clone(),
            earlier: earlier.clone(),
            is_from_flag,
        })
    }
}

fn value_of<'a>(settings: &'a Settings, Word(name): &Word) -> Option<&'a Value> {
    settings.iter().find(|(own, _)| untyped(&own.0) == untyped(name)).map(|(_, value)| value)
}
