//! The order of a stack's components.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::component::Recipe;
use crate::format::setting::Name;
use crate::format::toml_file;
use crate::sys::{Error, Result};

/// Each component after those it needs, and otherwise by name.
pub fn order(mut waiting: BTreeMap<Name, Recipe>) -> Result<Vec<Recipe>> {
    for recipe in waiting.values() {
        if let Some(need) = recipe.needs.iter().find(|need| !waiting.contains_key(need)) {
            let message =
                toml_file::unknown("component", need.as_str(), waiting.keys().map(Name::as_str));
            return Err(
                recipe.error_at(&["needs", need.as_str()], format!("in `needs`: {message}"))
            );
        }
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready =
            |recipe: &&Recipe| !recipe.needs.iter().any(|need| waiting.contains_key(need));
        let ready: Vec<Name> =
            waiting.values().filter(is_ready).map(|recipe| recipe.name.clone()).collect();
        if ready.is_empty() {
            return Err(cycle(&waiting));
        }
        ordered.extend(ready.iter().filter_map(|name| waiting.remove(name)));
    }
    Ok(ordered)
}

/// Every component left over needs another that is left over, so the needs must lead to a cycle.
fn cycle(stuck: &BTreeMap<Name, Recipe>) -> Error {
    let next = |recipe: &&Recipe| recipe.needs.iter().find_map(|need| stuck.get(need));
    let mut walk = std::iter::successors(stuck.values().next(), next).skip(stuck.len());
    let start = walk.next().expect("the walk has no end");
    let others = walk.take_while(|recipe| recipe.name != start.name);
    let names: Vec<&str> = [start]
        .into_iter()
        .chain(others)
        .chain([start])
        .map(|recipe| recipe.name.as_str())
        .collect();
    start.error_at(&["needs"], format!("the needs form a cycle: {}", names.join(" -> ")))
}

/// `roots` and all that they need, directly or not. `ordered` comes from [`order`].
pub fn closure<'a>(ordered: &'a [Recipe], roots: &[Name]) -> HashSet<&'a Name> {
    let mut found: HashSet<&Name> = HashSet::default();
    for recipe in ordered.iter().rev() {
        if roots.contains(&recipe.name) || found.contains(&recipe.name) {
            found.insert(&recipe.name);
            found.extend(&recipe.needs);
        }
    }
    found
}
