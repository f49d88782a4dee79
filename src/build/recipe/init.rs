//! Writing a stack out to be edited.

use std::path::{Path, PathBuf};

use super::file::StackFile;
use super::{Stack, builtin};
use crate::format::toml_file::TomlFile;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// Makes `folder` a stack that builds what `from` builds, and returns the files written.
///
/// A built-in stack is copied. A folder is extended, since its recipes have paths relative to it.
pub fn init(folder: &Path, from: &Path) -> Result<Vec<PathBuf>> {
    let stack = Stack::load(from)?;
    let mut all = Vec::new();
    if let Some(name) = from.to_str().filter(|name| builtin::files(name).is_some()) {
        copy_builtin(name, folder, &mut all)?;
    } else {
        let parent =
            Path::new(".").join(paths::relative(&files::real_path(folder)?, &stack.identity));
        let not_text = || Error::new("a path in a recipe must be UTF-8").context(show(&parent));
        let parent = toml::Value::from(parent.to_str().ok_or_else(not_text)?);
        all.push((folder.join("stack.toml"), format!("format = 1\nextends = {parent}\n")));
    }
    let is_recipe = |path: &PathBuf| path.extension().is_some_and(|end| end == "toml");
    let taken =
        all.iter().map(|(path, _)| path.clone()).find(|path| path.symlink_metadata().is_ok());
    if let Some(path) = taken.or_else(|| files::list(folder).into_iter().find(is_recipe)) {
        let help = "name a new folder; every .toml file in a stack is taken for a recipe";
        return Err(Error::new(format!("{} exists", show(path))).help(help));
    }
    let (pins, lock) = (stack.lock_file(), folder.join("stage.lock"));
    if pins.exists() && !lock.exists() {
        all.push((lock, files::read_edited_text(&pins, files::MEGABYTE)?));
    }
    for (path, text) in &all {
        files::replace(path, text.as_bytes(), 0o644)?;
    }
    Ok(all.into_iter().map(|(path, _)| path).collect())
}

/// The stack that it extends goes into a subfolder, so that every recipe can be read and edited.
fn copy_builtin(name: &str, folder: &Path, all: &mut Vec<(PathBuf, String)>) -> Result<()> {
    for (path, text) in builtin::files(name).unwrap_or_default() {
        let mut file = TomlFile { name: path.to_string(), text: text.to_string() };
        if *path == "stack.toml"
            && let Some(parent) = file.parse::<StackFile>()?.extends
        {
            let line = |start: &str| format!("extends = \"{start}{}\"", parent.0);
            file.text = file.text.replace(&line(""), &line("./"));
            copy_builtin(&parent.0, &folder.join(&parent.0), all)?;
        }
        all.push((folder.join(path), file.text));
    }
    Ok(())
}
