//! What configure found, read back from `CMakeCache.txt`.

use std::path::Path;

use super::workspace::Workspace;
use crate::build::recipe::Project;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::{Error, Result, files, paths};
use crate::testing::diagnosis;

/// Where CPack would put a package is no input, and the ignore lists are ours.
const HARMLESS: [&str; 3] = ["CPACK_", "CMAKE_IGNORE_", "FIND_PACKAGE_MESSAGE_DETAILS_"];

/// What is wrong, if the cache names a ROCm of the host.
pub fn host_rocm(workspace: &Workspace, search_path: &SearchPath) -> Result<Option<Error>> {
    let cache = files::read(&workspace.build().join("CMakeCache.txt"), 256 * files::MEGABYTE)?;
    // The store itself may be anywhere, even under a name that looks like a ROCm.
    let text =
        String::from_utf8_lossy(&cache).replace(&*workspace.root.to_string_lossy(), "WORKSPACE");
    let mut leaks = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with(['#', '/'])) {
        let Some((key, value)) = line.split_once('=') else { continue };
        let name = key.rsplit_once(':').map_or(key, |(name, _)| name);
        let whole = value.split(';');
        let words = value
            .split([';', ' ', ',', ':', '=', '"'])
            .map(|word| word.trim_start_matches("-I").trim_start_matches("-L"));
        let is_leak = |path: &str| path.starts_with('/') && search_path.is_rocm(Path::new(path));
        if !HARMLESS.iter().any(|start| name.starts_with(start)) && whole.chain(words).any(is_leak)
        {
            leaks.push(format!("{name} = {}", paths::show(value)));
        }
    }
    Ok((!leaks.is_empty()).then(|| {
        Error::fault(format!("configure reached for the host's ROCm\n{}", leaks.join("\n")))
            .help("add the component that has it to `needs`, or set the variable under [cmake.defines]; @NEEDS@ is their prefix")
    }))
}

/// What is wrong, if configure's output is not as the recipe's `expect` and `reject` say.
pub fn output(project: &Project, log: &Path) -> Option<Error> {
    let find = |text: &str| diagnosis::lines(log).find(|line| line.contains(text));
    if let Some(line) = project.cmake.reject.iter().find_map(|text| find(text)) {
        return Some(Error::fault(format!("configure printed what the recipe rejects\n{line}")));
    }
    let absent = project
        .cmake
        .expect
        .iter()
        .find(|any| any.texts().iter().all(|text| find(text).is_none()))?;
    let nearest = absent.texts()[0]
        .split_whitespace()
        .next()
        .and_then(find)
        .map(|line| format!("\nit printed: {line}"));
    Some(Error::fault(format!(
        "configure did not print `{absent}`, so a feature that the recipe expects is off{}",
        nearest.unwrap_or_default()
    )))
}
