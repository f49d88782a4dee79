//! What a suite file must not say, beyond the types of its keys.

use super::file::SuiteFile;
use crate::cmake::ctest;
use crate::format::toml_file::TomlFile;
use crate::model::toolchain::requirements;
use crate::report::verdict::Status;
use crate::sys::{Error, Result, paths};

pub fn check(file: &SuiteFile, toml: &TomlFile) -> Result<()> {
    if file.cmake.len() + file.programs.len() + file.script.len() + file.lit.len() == 0 {
        let message =
            "a suite needs a `[[cmake]]`, `[[programs]]`, `[[script]]` or `[[lit]]` table";
        return Err(Error::new(message).context(&toml.name));
    }
    requirements::check_requirements(toml, &file.requires)?;
    let refuse = |table: &str, index: usize, key: &str, message: &str| {
        Err(toml.error_at(&[table, &index.to_string(), key], message))
    };
    for (index, group) in file.programs.iter().enumerate() {
        if group.files.is_empty() {
            return refuse("programs", index, "files", "`programs` needs `files`");
        }
        if group.expect.as_ref().is_some_and(|text| text.trim().is_empty()) {
            let message = "`expect` is empty, so it would always match";
            return refuse("programs", index, "expect", message);
        }
    }
    for (index, project) in file.cmake.iter().enumerate() {
        if project.subdir.as_ref().is_some_and(|subdir| paths::confine(subdir.0.as_ref()).is_none())
        {
            let message = "`subdir` must be relative, and stay inside the source";
            return refuse("cmake", index, "subdir", message);
        }
        if !project.programs.is_empty() && (project.tests.is_some() || project.exclude.is_some()) {
            let message = "`programs` replaces CTest, so `tests` and `exclude` do not apply";
            return refuse("cmake", index, "programs", message);
        }
        if project.programs.is_empty() && !project.args.is_empty() {
            return refuse("cmake", index, "args", "`args` is for the project's `programs`");
        }
        for (key, regex) in [("tests", &project.tests), ("exclude", &project.exclude)] {
            if regex.as_ref().is_some_and(|regex| ctest::Regex::new(&regex.0).is_none()) {
                return refuse("cmake", index, key, "this is not a regular expression of CMake's");
            }
        }
    }
    for (index, table) in file.script.iter().enumerate() {
        let texts = [("run", Some(&table.run)), ("expect", table.expect.as_ref())];
        let blank =
            texts.into_iter().find(|(_, text)| text.is_some_and(|text| text.trim().is_empty()));
        if let Some(key) =
            blank.map(|(key, _)| key).or(table.folders.is_empty().then_some("folders"))
        {
            return refuse(
                "script",
                index,
                key,
                &format!("`{key}` is empty, so nothing is tested"),
            );
        }
    }
    if let Some(index) = file.lit.iter().position(|table| paths::confine(&table.subdir).is_none()) {
        return refuse(
            "lit",
            index,
            "subdir",
            "`subdir` must be relative, and stay inside the source",
        );
    }
    for (index, known) in file.known_failures.iter().enumerate() {
        if known.reason.trim().is_empty() {
            return refuse("known-failures", index, "reason", "a known failure needs its `reason`");
        }
        if known.status.is_some_and(|status| !status.is_failure() || status == Status::NoTests) {
            let message = "`status` must be failed, crashed, timed-out or not-built";
            return refuse("known-failures", index, "status", message);
        }
    }
    Ok(())
}
