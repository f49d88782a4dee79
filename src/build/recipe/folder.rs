//! The files of one stack, on disk or compiled in.

use std::path::{Path, PathBuf};

use super::builtin;
use crate::build::patch::Patch;
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

#[derive(Default)]
pub struct StackFolder {
    /// Its real path, or its built-in name.
    pub path: PathBuf,
    /// As it was written, for messages.
    written: PathBuf,
    builtin: Option<builtin::Files>,
}

impl StackFolder {
    /// `name` is a built-in stack, or a folder relative to `base`.
    pub fn open(name: &Path, base: &Path) -> Result<Self> {
        if let Some(all) = name.to_str().and_then(builtin::files) {
            return Ok(Self { path: name.into(), written: name.into(), builtin: Some(all) });
        }
        let path = base.join(name);
        let cause = if path.is_dir() {
            fs_err::read_dir(&path)?;
            return Ok(Self { path: fs_err::canonicalize(&path)?, written: path, builtin: None });
        } else if path.is_file() {
            "is a file; a stack is the folder that holds the recipes".into()
        } else {
            let names = builtin::names().collect::<Vec<_>>().join(", ");
            format!("is neither a folder nor a built-in stack ({names})")
        };
        Err(Error::new(format!("{} {cause}", show(path))))
    }

    /// Whose build folders it uses. A copy of a built-in stack uses that one's, and so its cached objects.
    pub fn home(&self) -> PathBuf {
        // A stack need not have the file. Any other failure was reported when the stack was read.
        let own =
            files::read_text(&self.path.join("stack.toml"), files::MEGABYTE).unwrap_or_default();
        let is_original = |name: &&str| {
            builtin::files(name).is_some_and(|all| all.contains(&("stack.toml", &own)))
        };
        let original = builtin::names().find(is_original).filter(|_| self.builtin.is_none());
        original.map_or_else(|| self.path.clone(), Into::into)
    }

    /// Each TOML file, with its name less `.toml`.
    pub fn toml_files(&self) -> Result<Vec<(String, TomlFile)>> {
        if let Some(all) = self.builtin {
            let read = |(path, text): &(&str, &str)| {
                let file = TomlFile { name: show(self.path.join(path)), text: text.to_string() };
                Some((path.strip_suffix(".toml")?.into(), file))
            };
            return Ok(all.iter().filter_map(read).collect());
        }
        let is_recipe = |path: &PathBuf| {
            // Skip the hidden .toml files that editors and macOS leave.
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
                && !paths::name(path).starts_with('.')
        };
        let read = |path: PathBuf| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            Ok((stem.into(), TomlFile::read(&path)?))
        };
        files::list(&self.written)?.into_iter().filter(is_recipe).map(read).collect()
    }

    /// The patches that `file` lists.
    pub fn patches(&self, names: &[Word], file: &TomlFile) -> Result<Vec<Patch>> {
        let read = |Word(name): &Word| {
            let path = self.written.join(name);
            let found = match self.builtin {
                Some(all) => (all.iter().find(|(own, _)| own == name))
                    .map(|(_, text)| Patch::parse(show(&path), text.as_bytes()))
                    .transpose()?,
                None => files::optional(Patch::read(&path))?,
            };
            let absent = || format!("there is no patch {}", show(&path));
            found.ok_or_else(|| file.error_at(&["patches", name], absent()))
        };
        names.iter().map(read).collect()
    }
}
