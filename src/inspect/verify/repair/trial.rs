//! Makes a plan, and takes out each change that might do harm.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::loads::{Harm, harms};
use super::{Action, Barred, Change, Plan, Safety, Settings, Withheld};
use super::{dropped_entries, losses, risks};
use crate::inspect::verify::rules::REPAIRS;
use crate::inspect::verify::rules::nothing_checked::unread_in_tree;
use crate::model::elf::Soname;
use crate::model::host::Host;
use crate::model::manifest::Manifest;
use crate::model::tree::Tree;
use crate::report::{Finding, RuleId};
use crate::sys::paths::show;

pub struct Repairs {
    /// In the order to make them.
    pub changes: Vec<Change>,
    pub withheld: Vec<Withheld>,
    /// What could not be read, and so may need a repair too.
    pub unread: Option<Finding>,
    /// Where each entry that moves is now, by its new path.
    pub moved_from: HashMap<PathBuf, PathBuf>,
}

/// The changes that a tree needs while it is being built, when nothing of the host may count.
pub fn plan(tree: &Tree, settings: &Settings) -> Vec<Change> {
    plan_for(&Host::empty(tree.arch), tree, settings, None).changes
}

/// The changes that `tree` needs, apart from those after which something fails on `host`.
pub fn plan_for(
    host: &Host,
    tree: &Tree,
    settings: &Settings,
    manifest: Option<&Manifest>,
) -> Repairs {
    let (mut barred, mut withheld) = (Barred::default(), Vec::new());
    loop {
        let plan = Plan::new(tree.clone(), settings, manifest, REPAIRS, barred.clone());
        let known = barred.len();
        for (change, reason) in objections(host, tree, &plan) {
            let move_of = |(from, to): &(PathBuf, PathBuf)| {
                let (action, safety) = (Action::MoveFrom(from.clone()), Safety::NeedsTrial);
                (from.clone(), Change { path: to.clone(), rule: RuleId::Lib64, safety, action })
            };
            // A folder moves as a whole or not at all.
            let changes = match is_part_of_move(&plan, change) {
                true => plan.moved.iter().map(move_of).collect(),
                false => vec![(change.path.clone(), change.clone())],
            };
            for (path, change) in changes {
                if barred.insert((change.rule, path)) {
                    tracing::debug!(
                        "{}: will not {}: {reason}",
                        show(&change.path),
                        change.describe()
                    );
                    withheld.push(Withheld { change, reason: reason.clone() });
                }
            }
        }
        if barred.len() == known {
            withheld.extend(plan.withheld);
            let moved = |change: &Change| match &change.action {
                Action::MoveFrom(from) => Some((change.path.clone(), from.clone())),
                _ => None,
            };
            let moved_from = plan.changes.iter().filter_map(moved).collect();
            let unread = unread_in_tree(tree);
            return Repairs { changes: plan.changes, withheld, unread, moved_from };
        }
    }
}

/// A package file cannot move without being rewritten.
fn is_part_of_move(plan: &Plan<'_>, change: &Change) -> bool {
    change.rule == RuleId::Lib64
        || (matches!(change.action, Action::Rewrite(_))
            && plan.before_moves(&change.path) != change.path)
}

/// The changes to take out of a plan, each with the reason.
fn objections<'p>(host: &Host, tree: &Tree, plan: &'p Plan<'_>) -> Vec<(&'p Change, String)> {
    let is_guarded = plan.settings.is_users_tree;
    let mut found = Vec::new();
    if is_guarded {
        found.extend(risks::risks(host, tree, plan));
        found.extend(losses::losses(tree, plan));
    }
    // Once a folder stays where it is, all else is planned differently.
    if let Some(first) = found.iter().find(|(change, _)| is_part_of_move(plan, change)) {
        return vec![first.clone()];
    }
    found.extend(culprits(plan, harms(host, tree, plan)));
    if is_guarded && found.is_empty() {
        found = dropped_entries::risks(host, tree, plan);
    }
    found
}

/// The change to blame for each harm. If none can be singled out, a wider set is blamed.
fn culprits<'p>(plan: &'p Plan<'_>, harms: Vec<Harm>) -> Vec<(&'p Change, String)> {
    let tried = || plan.changes.iter().filter(|change| change.safety == Safety::NeedsTrial);
    let by_path: HashMap<&Path, &Change> = tried()
        .filter(|change| change.rule != RuleId::Lib64)
        .map(|change| (&*change.path, change))
        .collect();
    let direct = |harm: &Harm| {
        Some((*harm.suspects.iter().find_map(|path| by_path.get(&**path))?, harm.reason.clone()))
    };
    let found: Vec<_> = harms.iter().filter_map(direct).collect();
    let Some(harm) = harms.first().filter(|_| found.is_empty()) else { return found };

    let stems: Vec<Soname> = harm.suspects.iter().map(|path| Soname::of_file(path)).collect();
    let is_namesake = |change: &Change| {
        stems.iter().any(|name| name.stem() == Soname::of_file(&change.path).stem())
    };
    let circles: [&dyn Fn(&Change) -> bool; 3] = [
        &|change| change.rule != RuleId::Lib64 && is_namesake(change),
        &|change| change.rule == RuleId::Lib64,
        &|_| true,
    ];
    let blamed = |is_in: &dyn Fn(&Change) -> bool| -> Vec<_> {
        tried().filter(|change| is_in(change)).map(|change| (change, harm.reason.clone())).collect()
    };
    circles.into_iter().map(blamed).find(|blamed| !blamed.is_empty()).unwrap_or_default()
}
