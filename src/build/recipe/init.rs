//! Writing a stack out to be edited.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::builtin;
use super::component::Recipe;
use super::file::StackFile;
use super::stack::Stack;
use crate::format::setting::Name;
use crate::format::toml_file::TomlFile;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// A stack that builds what another builds, and is not written yet.
///
/// A built-in stack is copied. A folder is extended, since its recipes have paths relative to it.
pub struct NewStack {
    folder: PathBuf,
    files: Vec<(PathBuf, String)>,
}

fn builtin_name(from: &Path) -> Option<&str> {
    from.to_str().filter(|name| builtin::files(name).is_some())
}

fn text(path: &Path) -> Result<Value> {
    let not_text = || Error::new("a path in a recipe must be UTF-8").context(show(path));
    Ok(path.to_str().ok_or_else(not_text)?.into())
}

impl NewStack {
    /// `stack` has been loaded from `from`.
    pub fn like(folder: &Path, from: &Path, stack: &Stack) -> Result<Self> {
        let mut this = Self { folder: folder.into(), files: Vec::new() };
        match builtin_name(from) {
            Some(name) => this.copy_builtin(name, folder)?,
            None => this.extend(&paths::relative(&files::real_path(folder)?, &stack.identity))?,
        }
        this.checked()
    }

    /// The same, but `component` is built from the subfolder of its name, which has its patches already.
    pub fn with_checkout(
        folder: &Path,
        from: &Path,
        stack: &Stack,
        component: &Name,
    ) -> Result<Self> {
        let mut this = Self { folder: folder.into(), files: Vec::new() };
        if let Some(name) = builtin_name(from) {
            this.copy_builtin(name, &folder.join(name))?;
            this.extend(name.as_ref())?;
        } else {
            this = Self::like(folder, from, stack)?;
        }
        let recipe = from_checkout(stack.component(component.as_str())?)?;
        this.files.push((folder.join(format!("{component}.toml")), recipe));
        this.checked()
    }

    fn extend(&mut self, parent: &Path) -> Result<()> {
        let text = format!("format = 1\nextends = {}\n", text(&Path::new(".").join(parent))?);
        self.files.push((self.folder.join("stack.toml"), text));
        Ok(())
    }

    /// The stack that it extends goes into a subfolder, so that every recipe can be read and edited.
    fn copy_builtin(&mut self, name: &str, folder: &Path) -> Result<()> {
        for (path, text) in builtin::files(name).unwrap_or_default() {
            let mut file = TomlFile { name: path.to_string(), text: text.to_string() };
            if *path == "stack.toml"
                && let Some(parent) = file.parse::<StackFile>()?.extends
            {
                let line = |start: &str| format!("extends = \"{start}{}\"", parent.0);
                file.text = file.text.replace(&line(""), &line("./"));
                self.copy_builtin(&parent.0, &folder.join(&parent.0))?;
            }
            self.files.push((folder.join(path), file.text));
        }
        Ok(())
    }

    fn checked(self) -> Result<Self> {
        let is_recipe = |path: &PathBuf| path.extension().is_some_and(|end| end == "toml");
        let mut paths = self.files.iter().map(|(path, _)| path.clone());
        let taken = paths.find(|path| path.symlink_metadata().is_ok());
        if let Some(path) = taken.or(files::list(&self.folder)?.into_iter().find(is_recipe)) {
            let help = "name a new folder; every .toml file in a stack is taken for a recipe";
            return Err(Error::new(format!("{} exists", show(path))).help(help));
        }
        Ok(self)
    }

    /// Also copies the pins of `stack`. Returns the files written.
    pub fn write(mut self, stack: &Stack) -> Result<Vec<PathBuf>> {
        let (pins, lock) = (stack.lock_file(), self.folder.join("stage.lock"));
        if pins.exists() && !lock.exists() {
            self.files.push((lock, files::read_edited_text(&pins, files::MEGABYTE)?));
        }
        for (path, text) in &self.files {
            files::replace(path, text.as_bytes(), 0o644)?;
        }
        Ok(self.files.into_iter().map(|(path, _)| path).collect())
    }
}

fn from_checkout(recipe: &Recipe) -> Result<String> {
    let prebuilt = || {
        Error::new(format!("{} is prebuilt in this stack, and has no source", recipe.name))
            .help("name a stack that compiles it, as with --from source-6.4")
    };
    let project = recipe.project().ok_or_else(prebuilt)?;
    let mut source = Table::from_iter([("path".into(), recipe.name.as_str().into())]);
    if project.subdir.file_name().is_some() {
        source.insert("subdir".into(), text(&project.subdir)?);
    }
    let mut also = Table::new();
    for (name, parts) in project.reads.iter().filter(|(name, _)| **name != project.source) {
        let parts = parts.iter().map(|part| text(part)).collect::<Result<Vec<_>>>()?;
        also.insert(name.to_string(), parts.into());
    }
    source.extend((!also.is_empty()).then(|| ("also".into(), also.into())));
    let version = recipe.version.clone().map(|version| ("version".into(), version.into()));
    let mut file = Table::from_iter(version);
    file.insert("source".into(), source.into());
    Ok(format!("format = 1\ninherit = true\n{file}"))
}
