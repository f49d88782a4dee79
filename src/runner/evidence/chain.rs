//! comgr's actions, joined into compiles: a program hands one action's result to the next.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::recording::Action;
use crate::format::digest::Digest;
use crate::model::compile::{FACTS, Produced};
use crate::sys::Result;

/// An action, and for each of its inputs the earlier step that made it.
pub struct Link<'a> {
    pub action: &'a Action,
    pub origins: Vec<Option<Produced>>,
}

/// Each ends in an action that failed, or whose results no other took. Those that failed come first,
/// and otherwise the latest do.
pub fn compiles(actions: &[Action], most: usize) -> Result<Vec<Vec<Link<'_>>>> {
    let origins = origins(actions)?;
    let used: HashSet<usize> = origins.iter().flatten().flatten().map(|from| from.step).collect();
    let mut ends: Vec<usize> = (0..actions.len()).rev().filter(|end| !used.contains(end)).collect();
    // A process ends in one action, and may have outlived any number of failures.
    ends.sort_by_key(|end| (!actions[*end].has_failed(), actions[*end].status.is_some()));
    let mut compiles = Vec::new();
    for end in ends {
        if compiles.len() == most {
            break;
        } else if actions[end].has_made_built_in_kernels()? {
            continue;
        }
        let (mut members, mut open) = (BTreeSet::from([end]), vec![end]);
        while let Some(member) = open.pop() {
            let earlier = origins[member].iter().flatten().map(|from| from.step);
            open.extend(earlier.filter(|step| members.insert(*step)));
        }
        let within = |from: Produced| Produced { step: members.range(..from.step).count(), ..from };
        let link = |member: &usize| Link {
            action: &actions[*member],
            origins: origins[*member].iter().map(|from| from.map(within)).collect(),
        };
        compiles.push(members.iter().map(link).collect());
    }
    Ok(compiles)
}

/// For each input of each action, the latest result in its process with the same bytes.
fn origins(actions: &[Action]) -> Result<Vec<Vec<Option<Produced>>>> {
    let (mut results, mut all) = (HashMap::default(), Vec::new());
    for (step, action) in actions.iter().enumerate() {
        let mut origins = Vec::new();
        for input in &action.inputs {
            let key = (action.process, &input.kind, Digest::of(input.bytes()?));
            origins.push(results.get(&key).copied());
        }
        all.push(origins);
        if action.has_failed() || FACTS.unrepeatable.contains(&action.name) {
            continue;
        }
        for same_kind in action.outputs.chunk_by(|a, b| a.kind == b.kind) {
            for (index, output) in same_kind.iter().enumerate() {
                let key = (action.process, &output.kind, Digest::of(output.bytes()?));
                results.insert(key, Produced { step, index });
            }
        }
    }
    Ok(all)
}
