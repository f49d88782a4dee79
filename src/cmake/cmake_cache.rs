//! A configured project's `CMakeCache.txt`.

use std::path::{Path, PathBuf};

use crate::sys::{Result, files, paths};

/// Where CPack would put a package is no input, and the ignore lists name what must not be used.
const HARMLESS: [&str; 3] = ["CPACK_", "CMAKE_IGNORE_", "FIND_PACKAGE_MESSAGE_DETAILS_"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    AllVariables,
    /// Only the files and packages that a search has found, and no default that a project sets.
    SearchResults,
}

pub struct CMakeCache(String);

struct Variable<'a> {
    name: &'a str,
    kind: &'a str,
    value: &'a str,
}

impl CMakeCache {
    pub fn read(build: &Path) -> Result<Self> {
        files::read_text(&build.join("CMakeCache.txt"), 256 * files::MEGABYTE).map(Self)
    }

    fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        self.0.lines().filter(|line| !line.starts_with(['#', '/'])).filter_map(|line| {
            let (key, value) = line.split_once('=')?;
            let (name, kind) = key.rsplit_once(':').unwrap_or((key, ""));
            Some(Variable { name, kind, value })
        })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables().find(|variable| variable.name == name).map(|variable| variable.value)
    }

    /// The programs, libraries and folders that configure found.
    pub fn found_paths(&self) -> Vec<PathBuf> {
        let found =
            self.variables().filter(|variable| matches!(variable.kind, "FILEPATH" | "PATH"));
        let values = found.flat_map(|variable| variable.value.split(';'));
        values.map(PathBuf::from).filter(|path| path.is_absolute()).collect()
    }
}

/// `NAME = VALUE` for each variable of the build folder `build` that holds a path which `is_wrong`.
///
/// Paths in the folders `own` are not asked about, whatever those folders are called.
pub fn variables_naming(
    build: &Path,
    among: Among,
    own: &[&Path],
    is_wrong: &dyn Fn(&Path) -> bool,
) -> Result<Vec<String>> {
    let cache = CMakeCache::read(build)?;
    let mut found = Vec::new();
    for Variable { name, kind, value } in cache.variables() {
        let is_search_result = kind == "FILEPATH" || (kind == "PATH" && name.ends_with("_DIR"));
        if among == Among::SearchResults && !is_search_result {
            continue;
        }
        let hide = |text: String, folder: &&Path| text.replace(&*folder.to_string_lossy(), "OWN");
        let foreign = own.iter().fold(value.to_owned(), hide);
        let words = foreign.split([';', ' ', ',', ':', '=', '"']);
        let words = words.map(|word| word.trim_start_matches("-I").trim_start_matches("-L"));
        let mut candidates = foreign.split(';').chain(words).filter(|word| word.starts_with('/'));
        if !HARMLESS.iter().any(|start| name.starts_with(start))
            && candidates.any(|path| is_wrong(path.as_ref()))
        {
            found.push(format!("{name} = {}", paths::show(value)));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_lists_and_flags_but_not_in_comments_or_our_own_folder() {
        let cache = "//See /bad/a=b\nA:PATH=/bad/x\nB:STRING=-O2 -I/bad/y\nC:STRING=/good;/bad z/q\n\
                     CPACK_X:PATH=/bad\nD:PATH=/bad store/build\nE:PATH=relative/bad\n";
        let build = tempfile::tempdir().unwrap();
        fs_err::write(build.path().join("CMakeCache.txt"), cache).unwrap();
        let (own, is_wrong) = ([Path::new("/bad store")], |path: &Path| path.starts_with("/bad"));
        let found = variables_naming(build.path(), Among::AllVariables, &own, &is_wrong).unwrap();
        assert_eq!(found, ["A = /bad/x", "B = -O2 -I/bad/y", "C = /good;/bad z/q"]);
    }
}
