//! The paths that a configured project has put in its `CMakeCache.txt`.

use std::path::Path;

use crate::sys::{Result, files, paths};

/// Where CPack would put a package is no input, and the ignore lists name what must not be used.
const HARMLESS: [&str; 3] = ["CPACK_", "CMAKE_IGNORE_", "FIND_PACKAGE_MESSAGE_DETAILS_"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    AllVariables,
    /// Only the files and packages that a search has found, and no default that a project sets.
    SearchResults,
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
    let cache = files::read_text(&build.join("CMakeCache.txt"), 256 * files::MEGABYTE)?;
    Ok(find(&cache, among, own, is_wrong))
}

fn find(cache: &str, among: Among, own: &[&Path], is_wrong: &dyn Fn(&Path) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for line in cache.lines().filter(|line| !line.starts_with(['#', '/'])) {
        let Some((key, value)) = line.split_once('=') else { continue };
        let name = key.rsplit_once(':').map_or(key, |(name, _)| name);
        if among == Among::SearchResults
            && !key.ends_with(":FILEPATH")
            && !key.ends_with("_DIR:PATH")
        {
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
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_lists_and_flags_but_not_in_comments_or_our_own_folder() {
        let cache = "//See /bad/a=b\nA:PATH=/bad/x\nB:STRING=-O2 -I/bad/y\nC:STRING=/good;/bad z/q\n\
                     CPACK_X:PATH=/bad\nD:PATH=/bad store/build\nE:PATH=relative/bad\n";
        let found = find(cache, Among::AllVariables, &[Path::new("/bad store")], &|path| {
            path.starts_with("/bad")
        });
        assert_eq!(found, ["A = /bad/x", "B = -O2 -I/bad/y", "C = /good;/bad z/q"]);
    }
}
