//! What configure found, read back from `CMakeCache.txt`.

use std::path::Path;

use super::workspace::Workspace;
use crate::build::recipe::Project;
use crate::cmake::cmake_cache::{self, Among};
use crate::cmake::diagnosis;
use crate::model::toolchain::search_path::SearchPath;
use crate::sys::{Error, Result, files};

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

/// The defines that CMake says it never read. Most are `stage`'s own, so its warning leaves the log.
pub fn take_unread_defines(log: &Path) -> Result<Vec<String>> {
    let text = files::read(log, u32::MAX.into())?;
    let mut lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let is_heading =
        |line: &&[u8]| line.starts_with(b"  Manually-specified variables were not used");
    let Some(at) = lines.iter().rposition(is_heading) else { return Ok(Vec::new()) };
    let is_listed = |line: &&&[u8]| line.starts_with(b"    ") || line.trim_ascii().is_empty();
    let end = at + 1 + lines[at + 1..].iter().take_while(is_listed).count();
    let listed: Vec<&[u8]> = lines.drain(at.saturating_sub(1)..end).skip(2).collect();
    files::write(log, &lines.concat(), 0o644)?;
    Ok(String::from_utf8_lossy(&listed.concat()).split_whitespace().map(Into::into).collect())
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
