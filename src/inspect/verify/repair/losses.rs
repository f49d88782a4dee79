//! Changes that would cost a user's file something other than the fault: an attribute, its owner,
//! or its being one file with its other names.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::HashMap;

use super::{Action, Change, Plan, edits};
use crate::model::tree::Tree;
use crate::report::RuleId;
use crate::sys::attributes::{self, Attributes, LABEL};
use crate::sys::grouped;
use crate::sys::paths::show;

/// `tree` is as it was before the plan.
pub fn losses<'p>(tree: &Tree, plan: &'p Plan<'_>) -> Vec<(&'p Change, String)> {
    let parted = parted_names(tree, plan);
    let loss = |change: &Change| {
        let path = plan.before_moves(&change.path);
        let own = Attributes::read(&tree.disk(&path)).ok()?;
        if own.is_frozen() {
            return Some(format!("{} is immutable", show(path)));
        }
        let beyond_reach = || Some(format!("{} would lose {}", show(&path), own.beyond_reach()?));
        match &change.action {
            Action::MoveFrom(_) => None,
            Action::Remove if change.rule != RuleId::Lib64 => None,
            Action::Link(_) if own.metadata.is_symlink() => beyond_reach(),
            // What stands for it from now on must have all its attributes.
            Action::Remove | Action::Link(_) => {
                let (heir, _) = plan.tree.resolve(&plan.after_moves(&change.path)).ok()?;
                let Ok(kept) = attributes::extended(&plan.tree.disk(&heir)) else {
                    return beyond_reach();
                };
                let mut all = own.extended.iter().filter(|(name, _)| *name != LABEL);
                let (name, _) = all.find(|(name, value)| kept.get(*name) != Some(value))?;
                Some(format!("{} would lose its attribute {}", show(&path), show(name)))
            }
            _ => beyond_reach().or_else(|| {
                let other = show(parted.get(&*path)?);
                Some(format!("it is one file with {other}, which would not change alike"))
            }),
        }
    };
    plan.changes.iter().filter_map(|change| Some((change, loss(change)?))).collect()
}

/// For each file that is edited, a hard link in the tree that is not edited in the same way.
fn parted_names<'t>(tree: &'t Tree, plan: &Plan<'_>) -> HashMap<&'t Path, &'t Path> {
    let edits = edits(&plan.changes);
    let shared = |path: &Path| {
        let metadata = tree.disk(path).metadata().ok()?;
        (metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()))
    };
    if edits.keys().all(|path| shared(path).is_none()) {
        return HashMap::default();
    }
    let files = tree.entries().filter(|(_, node)| node.is_file());
    let mut parted = HashMap::default();
    for (_, names) in grouped(files.filter_map(|(path, _)| Some((shared(path)?, path)))) {
        for name in names.iter().filter(|name| edits.contains_key(*name)) {
            let other = names.iter().find(|other| edits.get(*other) != edits.get(name));
            parted.extend(other.map(|other| (*name, *other)));
        }
    }
    parted
}
