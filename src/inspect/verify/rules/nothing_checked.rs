use std::path::Path;

use super::prelude::*;
use crate::format::prose::some_of;
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::model::tree::{Node, Tree};

const ID: RuleId = RuleId::NothingChecked;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a tree with no files, or whose programs and libraries are all for another processor",
        why: "Every other rule would pass without having read anything, as after a download that \
              failed. A tree of data or of GPU code alone passes. `--select` does not switch this \
              rule off; `--ignore` does. It also warns of what could not be read: in a `--sysroot`, \
              and in the tree where `malformed` does not run.",
        fix: "check the path. For another processor, give a root file system of it as `--sysroot`.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let has = |is_one: fn(&Node) -> bool| tree.entries().any(|(_, node)| is_one(node));
    if has(|node| matches!(node, Node::Binary(_) | Node::Unreadable(_))) {
        return Vec::new();
    }
    let finding = |why: &str| Finding::new(ID, Error, "", format!("nothing was checked: {why}"));
    if !has(Node::is_file) {
        let help = "check the path, and the step that fills it";
        return vec![finding("the tree has no files").help(help).into()];
    }
    let foreign = tree.entries().filter(|(_, node)| matches!(node, Node::Foreign));
    let known = foreign.filter_map(|(path, _)| Some((path, tree.arch_of(path)?)));
    let mut for_cpus = known.filter(|(_, arch)| arch.is_cpu());
    let draft = |(path, arch): (&Path, Arch)| {
        finding(&format!("no program or library is for {}", tree.arch.name()))
            .detail(format!("{} is for {} (e_machine {})", show(path), arch.name(), arch.machine))
            .help("verify it on that processor, or with a root file system of it as --sysroot")
            .into()
    };
    for_cpus.next().map(draft).into_iter().collect()
}

/// For whoever does not run the rule `malformed`, which makes each of them an error.
pub fn unread_in_tree(tree: &Tree) -> Option<Finding> {
    let unread = tree.entries().filter(|(_, node)| matches!(node, Node::Unreadable(_)));
    let paths: Vec<&Path> = unread.map(|(path, _)| path).collect();
    Some(not_checked(paths.first()?, some_of(paths.iter().map(show), 3)))
}

/// Known only once the other rules have searched the host.
pub fn unread_on_host(host: &Host) -> Option<Finding> {
    host.first_closed().map(|disk| not_checked("".as_ref(), show(disk)))
}

fn not_checked(path: &Path, names: String) -> Finding {
    Finding::new(ID, Warning, path, format!("not checked, for it cannot be read: {names}"))
        .help("make it readable, or run as a user who may read it")
}
