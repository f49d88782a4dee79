//! Moving `lib64` and multiarch folders into `lib`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Action, Plan};
use crate::inspect::verify::rules::lib64;
use crate::inspect::verify::rules::soname_link::same_bytes;
use crate::model::tree::{Node, misplaced_folder};
use crate::sys::paths;

const RULE: &str = "lib64";

pub fn move_into_lib(plan: &mut Plan<'_>) {
    let arch = plan.tree.arch;
    let folders: BTreeSet<(PathBuf, PathBuf)> = if plan.settings.others.is_some() {
        // A component's share of the folder may be only links, or bitcode.
        let real = plan.tree.entries().filter(|(_, node)| matches!(node, Node::Folder));
        real.filter_map(|(path, _)| misplaced_folder(path, arch)).collect()
    } else {
        lib64::misplaced(&plan.tree).filter_map(|(path, _)| misplaced_folder(path, arch)).collect()
    };
    let links: Vec<(PathBuf, PathBuf)> =
        plan.tree.links().map(|(link, target)| (link.into(), target.into())).collect();
    for (folder, lib) in folders {
        let is_free = matches!(plan.tree.node(&lib), None | Some(Node::Folder));
        if is_free && plan.may_change(RULE, &folder) && move_folder(plan, &folder, &lib) {
            plan.moved.push((folder, lib));
        }
    }
    for (link, target) in links {
        retarget(plan, &link, &target);
    }
}

/// Moves all of a folder, or nothing if `lib` has another file of the same name.
fn move_folder(plan: &mut Plan<'_>, folder: &Path, lib: &Path) -> bool {
    let tree = &plan.tree;
    let (mut moves, mut removals) = (Vec::new(), vec![folder.to_owned()]);
    for (from, node) in tree.below(folder) {
        let to = lib.join(from.strip_prefix(folder).unwrap_or(from));
        let real = |path| tree.resolve(path).ok().map(|(real, _)| real);
        let is_same =
            || real(from).zip(real(&to)).is_some_and(|(a, b)| a == b || same_bytes(tree, &a, &b));
        match (node, tree.node(&to)) {
            _ if !plan.may_change(RULE, from) => return false,
            (Node::Folder, None) if tree.below(from).next().is_none() => {
                moves.push((from.to_owned(), to))
            }
            (Node::Folder, None | Some(Node::Folder)) => removals.push(from.into()),
            (Node::Folder, _) => return false,
            (_, None) => moves.push((from.to_owned(), to)),
            // The link in `lib` was only a way to this file.
            (_, Some(Node::Link(_))) if node.is_file() && real(&to).as_deref() == Some(from) => {
                moves.push((from.to_owned(), to))
            }
            (Node::Link(a), Some(Node::Link(b))) if a == b => removals.push(from.into()),
            _ if is_same() => removals.push(from.into()),
            _ => return false,
        }
    }
    for (from, to) in moves {
        plan.push(RULE, &to, Action::MoveFrom(from));
    }
    for path in removals.iter().rev() {
        plan.push(RULE, path, Action::Remove);
    }
    true
}

/// Keeps a link pointing at the same thing, when either end has moved.
fn retarget(plan: &mut Plan<'_>, old_link: &Path, target: &Path) {
    let Some(old_end) = paths::confine(&paths::parent(old_link).join(target)) else { return };
    let (link, end) = (plan.after_moves(old_link), plan.after_moves(&old_end));
    let is_that_link = plan.before_moves(&link) == old_link
        && matches!(plan.tree.node(&link), Some(Node::Link(_)));
    if is_that_link && paths::confine(&paths::parent(&link).join(target)).as_ref() != Some(&end) {
        plan.push(RULE, &link, Action::Link(paths::relative(paths::parent(&link), &end)));
    }
}
