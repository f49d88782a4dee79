use std::path::Path;

use super::prelude::*;
use crate::format::report::some_of;
use crate::inspect::verify::package_files::contains;

const NAME: &str = RuleId::CmakePackage.name();
/// CMake stops if what these name does not exist.
const CHECKED_PROPERTIES: [&str; 3] =
    ["IMPORTED_LOCATION", "IMPORTED_OBJECTS", "INTERFACE_INCLUDE_DIRECTORIES"];

pub const RULE: Rule = Rule {
    id: RuleId::CmakePackage,
    topic: Topic {
        name: NAME,
        finds: "an exported CMake target that names a file the prefix lacks",
        why: "`find_package` stops with \"the imported target references the file ... but this \
              file does not exist\", even for a target that nobody uses. It happens when files \
              are left out of a tree and the package that lists them is kept.",
        fix: "keep the files, or leave the package's folder out with them.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for file in model.package_files().iter().filter(|file| file.exports_targets()) {
        // Packages work their prefix out in many ways, always as a folder above their own.
        let exists =
            |path: &Path| file.path.ancestors().skip(1).any(|base| model.tree.has(base.join(path)));
        let mut missing: Vec<(usize, &Path)> = Vec::new();
        for (line, _, text) in file.lines() {
            if contains(text, "PREFIX}/")
                && CHECKED_PROPERTIES.iter().any(|name| contains(text, name))
            {
                missing.extend(
                    below_prefix(text).filter(|path| !exists(path)).map(|path| (line, path)),
                );
            }
        }
        let Some(&(line, first)) = missing.first() else { continue };
        let names = some_of(missing.iter().map(|(_, path)| show(path)), 3);
        let headline = format!("{}:{line} names {names}, which the prefix lacks", show(&file.path));
        let finding =
            Finding { line: Some(line), ..Finding::new(NAME, Error, &file.path, headline) }.help(
                format!(
                    "install {}, or leave out {}",
                    show(first),
                    show(paths::parent(&file.path))
                ),
            );
        drafts.push(finding.caused_by(Cause::Own(show(first))));
    }
    drafts
}

/// The paths written as `${SOME_PREFIX}/path`, with no further variable in them.
fn below_prefix(line: &[u8]) -> impl Iterator<Item = &Path> {
    line.split(|byte| b"\";".contains(byte)).filter_map(|value| {
        let (variable, path) =
            value.split_at(memchr::memmem::find(value, b"PREFIX}/")? + "PREFIX}/".len());
        let is_plain = variable.starts_with(b"${") && !path.contains(&b'$');
        is_plain.then(|| paths::from_bytes(path))
    })
}
