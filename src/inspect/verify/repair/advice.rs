//! A finding offers `stage fix` only if that would make a repair for it.

use std::path::PathBuf;

use super::trial::{Repairs, plan_for};
use super::{Action, Change, Safety, Settings};
use crate::inspect::verify::model::Model;
use crate::inspect::verify::options::Profile;
use crate::inspect::verify::rules::REPAIRS;
use crate::model::tree::Tree;
use crate::report::{Finding, RuleId};
use crate::sys::paths;

/// The two ways in which a rule adds the offer to its help.
const BEFORE: &str = "run `stage fix`, or ";
const AFTER: &str = ", or run `stage fix`";

fn without_offer(help: &str) -> Option<&str> {
    help.strip_prefix(BEFORE).or_else(|| help.strip_suffix(AFTER))
}

/// Plans the repairs only if some finding has the offer.
pub fn withdraw_false_offers(model: &Model<'_>, findings: &mut [Finding]) {
    let mut repairs = None;
    let plan = || {
        let policy = model.policy.clone();
        let settings = Settings { policy, is_users_tree: true, ..Settings::default() };
        let manifest = model.manifest.as_ref().ok()?.as_ref();
        (model.is(Profile::Movable) && model.rocm.is_none() && !model.tree.holds_libc())
            .then(|| plan_for(model.host, model.tree, &settings, manifest))
    };
    for finding in findings {
        let Some(help) = without_offer(&finding.help).map(String::from) else { continue };
        let repairs = repairs.get_or_insert_with(plan).as_ref();
        if !repairs.is_some_and(|repairs| is_repaired(model.tree, repairs, finding)) {
            finding.help = help;
        }
    }
}

fn is_repaired(tree: &Tree, repairs: &Repairs, finding: &Finding) -> bool {
    let has = |path: &PathBuf| finding.path == *path || finding.also.contains(path);
    // Plans name a file by its new place, and findings by its present one.
    let present = |path: PathBuf| repairs.moved_from.get(&path).cloned().unwrap_or(path);
    let touches = |change: &Change| {
        let other = match &change.action {
            Action::MoveFrom(from) => return has(from) || finding.path.starts_with(from),
            Action::Link(target) => paths::confine(&paths::parent(&change.path).join(target)),
            _ => None,
        };
        let other = other.map(present).map(|end| tree.resolve(&end).map_or(end, |real| real.0));
        has(&present(change.path.clone())) || other.as_ref().is_some_and(has)
    };
    // A load that fails is reported at its user, and may be repaired at its library.
    let own_rule = finding.rule.rule().filter(|rule| {
        *rule != RuleId::Dlopen && REPAIRS.iter().any(|repair| repair.rule == *rule)
    });
    let is_for_it = |change: &Change| match own_rule {
        Some(rule) => change.rule == rule && touches(change),
        None => {
            change.safety == Safety::NeedsTrial
                && (touches(change) || !matches!(change.action, Action::SearchList { .. }))
        }
    };
    repairs.changes.iter().any(is_for_it)
        && !repairs.withheld.iter().any(|withheld| is_for_it(&withheld.change))
}
