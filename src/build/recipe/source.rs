//! What a stack says about a source, besides where it is.

use std::path::PathBuf;

use super::file::{self, RevFrom};
use super::folder::StackFolder;
use crate::build::patch::Patch;
use crate::fetch::{Location, Place};
use crate::format::pattern::Pattern;
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::sys::{Result, paths};

/// What is done to a source's files before a build sees them.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    pub exclude: Vec<Pattern>,
    pub patches: Vec<Patch>,
}

#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    /// Where else the same files are, in words.
    pub upstream: Option<String>,
    /// Takes the place of the `rev` of its location.
    pub rev_from: Option<RevFrom>,
}

/// A source as one file states it. Without a location, it adds to one that is stated elsewhere.
pub struct Stated {
    pub location: Option<(Location, SourceOptions)>,
    pub edits: Edits,
}

impl Edits {
    pub(super) fn extend(&mut self, more: Self) {
        self.exclude.extend(more.exclude);
        self.patches.extend(more.patches);
    }
}

/// Whether a project that uses `parts` of a source, or all of it if there are none, reads `path`.
pub fn is_used(parts: &[PathBuf], path: &std::path::Path) -> bool {
    parts.is_empty() || parts.iter().any(|part| path.starts_with(part))
}

pub(super) fn relative(file: &TomlFile, key: &str, Word(path): &Word) -> Result<PathBuf> {
    let message = || format!("`{path}` must be relative, and stay inside its folder");
    paths::confine(path.as_ref()).ok_or_else(|| file.error_at(&[key, path], message()))
}

impl Stated {
    /// `table` is the path of keys to `written`.
    pub(super) fn read(
        written: &mut file::Source,
        table: &[&str],
        file: &TomlFile,
        folder: &StackFolder,
    ) -> Result<Self> {
        let error = |key: &str, message: &str| file.error_at(&[table, &[key]].concat(), message);
        let mut place = written.take_place();
        if let Some(RevFrom { file: holder, .. }) = &written.rev_from {
            relative(file, "rev-from", holder)?;
            match &mut place {
                Some(Place { git: Some(_), rev: rev @ None, .. }) => *rev = Some(holder.clone()),
                _ => {
                    return Err(error("rev-from", "`rev-from` goes with `git`, in place of `rev`"));
                }
            }
        }
        if written.upstream.is_some() && place.as_ref().is_none_or(|place| place.deb.is_none()) {
            return Err(error("upstream", "`upstream` goes with `deb`"));
        }
        let options = SourceOptions {
            upstream: written.upstream.take().map(|word| word.0),
            rev_from: written.rev_from.take(),
        };
        let location = place.map(|place| Location::read_at(place, file, &folder.path, table));
        Ok(Self {
            location: location.transpose()?.map(|location| (location, options)),
            edits: Edits {
                exclude: std::mem::take(&mut written.exclude),
                patches: folder.patches(&written.patches, file)?,
            },
        })
    }
}
