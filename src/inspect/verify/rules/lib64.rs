use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::model::tree::{Node, Tree, misplaced_folder};

const NAME: &str = RuleId::Lib64.name();

pub const RULE: Rule = Rule {
    id: RuleId::Lib64,
    topic: Topic {
        name: NAME,
        finds: "libraries or their package files under `lib64` or a multiarch folder instead of `lib`",
        why: "GNUInstallDirs picks `lib64` on some distributions, and only for the projects that \
              use it. The rest of the prefix looks in `lib`, misses the library, and takes the \
              host's. A `lib64` that is a link to `lib` passes.",
        fix: "configure with `-DCMAKE_INSTALL_LIBDIR=lib`. `stage fix` moves the files and mends \
              what refers to them.",
    },
    check,
};

/// Each misplaced library or package file, with the folder that is to blame.
pub fn misplaced(tree: &Tree) -> impl Iterator<Item = (&Path, PathBuf)> {
    tree.entries().filter_map(|(path, node)| {
        let (folder, lib) = misplaced_folder(path, tree.arch)?;
        let is_package_file = matches!(node, Node::Plain(_))
            && path.extension().is_some_and(|end| end == "pc" || end == "cmake" || end == "a");
        let is_lib_itself = || tree.resolve(&lib).is_ok_and(|(real, _)| real == folder);
        ((node.is_library() || is_package_file) && !is_lib_itself()).then_some((path, folder))
    })
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut all: Vec<_> = misplaced(model.tree).collect();
    // A library makes a better headline than a package file.
    all.sort_by_key(|(path, _)| !model.tree.node(path).is_some_and(Node::is_library));
    let draft = |(path, folder): (&Path, PathBuf)| {
        Finding::new(
            NAME,
            Error,
            path,
            format!("{} is under {} instead of lib", show(path), show(&folder)),
        )
        .help("configure with -DCMAKE_INSTALL_LIBDIR=lib, or run `stage fix`")
        .caused_by(Cause::Misplaced(folder))
    };
    all.into_iter().map(draft).collect()
}
