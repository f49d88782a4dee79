//! The project of a recipe: its sources, and how it is built.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::file::{self, AnyOf, CmakeTable, Compiler};
use super::folder::StackFolder;
use super::list::append_new;
use super::source::{Edits, SourceOptions, Stated, relative};
use crate::fetch::Location;
use crate::format::setting::{Name, Settings, Value, Word};
use crate::format::toml_file::TomlFile;
use crate::sys::Result;

#[derive(Debug)]
pub struct Project {
    /// The source that holds the project.
    pub source: Name,
    /// The sources that it has taken the place of. `@SOURCE:name@` still means it.
    pub former_sources: Vec<Name>,
    pub subdir: PathBuf,
    /// For that source and any others, the parts that the build reads; none means all.
    pub reads: BTreeMap<Name, Vec<PathBuf>>,
    /// For each of them, the stack's edits and then the recipe's.
    pub edits: BTreeMap<Name, Edits>,
    /// Shell text that builds and installs it, in place of CMake and Ninja.
    pub script: Option<String>,
    /// With a script, only `compiler` and `env` are set.
    pub cmake: Cmake,
}

#[derive(Clone, Debug, Default)]
pub struct Cmake {
    pub compiler: Compiler,
    /// Built before `all`, which does not depend on them.
    pub targets: Vec<Word>,
    pub check: Vec<Word>,
    /// What configure must print, and must not.
    pub expect: Vec<AnyOf>,
    pub reject: Vec<String>,
    pub defines: Settings,
    /// The names that `-D` has set.
    pub from_flags: Vec<String>,
    pub env: Settings,
}

pub(super) struct ReadProject {
    pub project: Project,
    /// The source that the recipe states itself.
    pub location: Option<(Location, SourceOptions)>,
    /// Whether it has left the source of the project that it inherits.
    pub is_another_source: bool,
}

impl Project {
    /// A `[source]` that says where the source is replaces the parent's; any other adds to it.
    pub(super) fn read(
        component: &Name,
        mut written: file::Source,
        parent: Option<Self>,
        file: &TomlFile,
        folder: &StackFolder,
    ) -> Result<ReadProject> {
        let Stated { location, edits } = Stated::read(&mut written, &["source"], file, folder)?;
        let is_another_source = location.is_some() || written.from.is_some();
        let on = |source: Name, parent: Option<Self>| Self {
            source,
            former_sources: parent
                .iter()
                .flat_map(|old| old.former_sources.iter().chain([&old.source]))
                .cloned()
                .collect(),
            subdir: PathBuf::new(),
            reads: BTreeMap::new(),
            edits: BTreeMap::new(),
            script: parent.as_ref().and_then(|parent| parent.script.clone()),
            cmake: parent.map(|parent| parent.cmake).unwrap_or_default(),
        };
        let mut project = match (&location, written.from, parent) {
            (Some(_), Some(_), _) => {
                let message = "`from` names a source of stack.toml, and stands alone";
                return Err(file.error_at(&["source", "from"], message));
            }
            (Some(_), None, parent) => on(component.clone(), parent),
            (None, Some(from), parent) => on(from, parent),
            (None, None, Some(parent)) => parent,
            (None, None, None) => return Err(file.error_at(&["source"], Location::SHAPE)),
        };
        if let Some(subdir) = &written.subdir {
            project.subdir = relative(file, "subdir", subdir)?;
        }
        for (other, parts) in written.also {
            project.read_also(other, &parts, "also", file)?;
        }
        if is_another_source {
            project.reads.remove(&project.source);
        }
        if is_another_source || !written.uses.is_empty() {
            project.read_also(project.source.clone(), &written.uses, "uses", file)?;
        }
        if let Some(parts) = project.reads.get_mut(&project.source).filter(|all| !all.is_empty()) {
            append_new(parts, [project.subdir.clone()]);
        }
        project.own_edits().extend(edits);
        Ok(ReadProject { project, location, is_another_source })
    }

    /// No parts means the whole source, which more parts do not narrow.
    fn read_also(
        &mut self,
        source: Name,
        parts: &[Word],
        key: &str,
        file: &TomlFile,
    ) -> Result<()> {
        let parts: Vec<PathBuf> =
            parts.iter().map(|part| relative(file, key, part)).collect::<Result<_>>()?;
        match self.reads.get_mut(&source) {
            Some(known) if known.is_empty() || parts.is_empty() => known.clear(),
            Some(known) => append_new(known, parts),
            None => _ = self.reads.insert(source, parts),
        }
        Ok(())
    }

    pub(super) fn own_edits(&mut self) -> &mut Edits {
        self.edits.entry(self.source.clone()).or_default()
    }

    /// It replaces an inherited script, or all that an inherited recipe tells CMake.
    pub(super) fn set_script(&mut self, script: String, file: &TomlFile) -> Result<()> {
        if script.trim().is_empty() || script.contains('\0') {
            return Err(file.error_at(&["script"], "`script` must be shell text, and not empty"));
        }
        let Cmake { compiler, env, .. } = std::mem::take(&mut self.cmake);
        (self.script, self.cmake) = (Some(script), Cmake { compiler, env, ..Cmake::default() });
        Ok(())
    }

    pub(super) fn add_cmake(&mut self, written: CmakeTable, file: &TomlFile) -> Result<()> {
        let counts = [
            ("targets", written.targets.len()),
            ("check", written.check.len()),
            ("expect", written.expect.len()),
            ("reject", written.reject.len()),
            ("defines", written.defines.len()),
        ];
        if let Some((key, _)) = counts.iter().find(|(_, count)| *count > 0 && self.script.is_some())
        {
            let message = format!("`{key}` is for CMake, and a `script` builds this component");
            let help = "with a script, [cmake] takes only `compiler` and `env`";
            return Err(file.error_at(&["cmake", key], message).help(help));
        }
        for (table, settings) in [("defines", &written.defines), ("env", &written.env)] {
            check_settings(settings, table, file)?;
            for (Word(name), value) in settings {
                let checked = self.check_placeholders(value);
                checked.map_err(|message| file.error_at(&["cmake", table, name], message))?;
            }
        }
        if written.expect.iter().any(|any| any.texts().is_empty()) {
            return Err(file.error_at(&["cmake", "expect"], "an array in `expect` cannot be empty"));
        }
        let cmake = &mut self.cmake;
        cmake.compiler = written.compiler.unwrap_or(cmake.compiler);
        append_new(&mut cmake.targets, written.targets);
        append_new(&mut cmake.check, written.check);
        append_new(&mut cmake.expect, written.expect);
        append_new(&mut cmake.reject, written.reject);
        override_settings(&mut cmake.defines, written.defines);
        cmake.env.extend(written.env);
        Ok(())
    }

    /// An unknown `@WORD@` is passed through, unless it looks like a misspelled placeholder.
    pub(super) fn check_placeholders(&self, Value(text): &Value) -> Result<(), String> {
        let sources =
            self.reads.keys().chain(&self.former_sources).map(|name| format!("@SOURCE:{name}@"));
        let known: Vec<String> = ["@NEEDS@", "@SOURCE@", "@BUILD@"]
            .map(String::from)
            .into_iter()
            .chain(sources)
            .collect();
        for word in text.split('@').skip(1).take(text.matches('@').count().saturating_sub(1)) {
            let written = format!("@{word}@");
            let is_near =
                |known: &&String| strsim::damerau_levenshtein(&written.to_uppercase(), known) <= 1;
            let hint = match known.iter().find(is_near) {
                _ if known.contains(&written) => continue,
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None if word.starts_with("SOURCE:") => {
                    "list that source under [source.also]".into()
                }
                None => continue,
            };
            return Err(format!("unknown placeholder `{written}`; {hint}"));
        }
        Ok(())
    }

    /// Makes `checkout`, which goes by `name`, the project's source.
    pub(super) fn move_to(&mut self, name: &Name, checkout: &Path) {
        let mut parts = self.reads.remove(&self.source).unwrap_or_default();
        let mut edits = self.edits.remove(&self.source).unwrap_or_default();
        // The checkout may be the project's own folder, or the top of its monorepo.
        let may_be_own = self.script.is_some() || checkout.join("CMakeLists.txt").exists();
        if may_be_own && !checkout.join(&self.subdir).exists() {
            let patches = edits.patches.iter().filter_map(|patch| patch.below(&self.subdir));
            edits = Edits { exclude: Vec::new(), patches: patches.collect() };
            (self.subdir, parts) = Default::default();
        }
        self.reads.insert(name.clone(), parts);
        self.edits.insert(name.clone(), edits);
        self.former_sources.push(std::mem::replace(&mut self.source, name.clone()));
    }
}

/// The name of a define without its type: `X` of `X:BOOL`.
pub(super) fn untyped(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

/// For the defines whose values add up, what joins them.
pub fn separator_of(define: &str) -> Option<&'static str> {
    match untyped(define) {
        "CMAKE_C_FLAGS" | "CMAKE_CXX_FLAGS" | "CMAKE_ASM_FLAGS" | "CMAKE_HIP_FLAGS" => Some(" "),
        "CMAKE_PREFIX_PATH" | "CMAKE_IGNORE_PATH" | "CMAKE_IGNORE_PREFIX_PATH" => Some(";"),
        _ => None,
    }
}

pub(super) fn override_settings(settings: &mut Settings, newer: Settings) {
    settings.retain(|old, _| !newer.keys().any(|new| untyped(&new.0) == untyped(&old.0)));
    settings.extend(newer);
}

pub(super) fn check_setting(name: &str, Value(value): &Value) -> Result<(), String> {
    match untyped(name) {
        _ if name.contains(['=', ' ']) => Err(format!("`{name}` is not the name of a variable")),
        "CMAKE_INSTALL_LIBDIR" if value == "lib" => Ok(()),
        ours @ ("CMAKE_INSTALL_PREFIX" | "CMAKE_INSTALL_LIBDIR" | "DESTDIR") => {
            Err(format!("stage sets {ours} itself; remove it"))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_settings(settings: &Settings, table: &str, file: &TomlFile) -> Result<()> {
    settings.iter().try_for_each(|(Word(name), value)| {
        check_setting(name, value)
            .map_err(|message| file.error_at(&["cmake", table, name], message))
    })
}
