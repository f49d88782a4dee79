use std::path::Path;

use super::prelude::*;
use crate::format::prose::some_of;

const ID: RuleId = RuleId::CmakePackage;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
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
        let missing: Vec<(usize, &Path)> =
            file.imported_paths().filter(|(_, path)| !exists(path)).collect();
        let Some(&(line, first)) = missing.first() else { continue };
        let names = some_of(missing.iter().map(|(_, path)| show(path)), 3);
        let headline = format!("{}:{line} names {names}, which the prefix lacks", show(&file.path));
        let finding = Finding::new(ID, Error, &file.path, headline).at_line(line).help(format!(
            "install {}, or leave out {}",
            show(first),
            show(paths::parent(&file.path))
        ));
        drafts.push(finding.caused_by(Cause::Own(names)).latent());
    }
    drafts
}
