//! What configure found, read back from `CMakeCache.txt`.

use std::path::Path;

use super::workspace::Workspace;
use crate::build::recipe::Project;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::{Error, Result};
use crate::testing::cmake_cache::{self, Among};
use crate::testing::diagnosis;

/// What is wrong, if the cache names a ROCm of the host.
pub fn host_rocm(workspace: &Workspace, search_path: &SearchPath) -> Result<Option<Error>> {
    let is_rocm = |path: &Path| search_path.is_rocm(path);
    let leaks = cmake_cache::variables_naming(
        &workspace.build(),
        Among::AllVariables,
        &[&workspace.root],
        &is_rocm,
    )?;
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
