//! The tests of this run, with the fixtures that they require, each after those that it waits for.

use foldhash::{HashMap, HashSet};

use super::context::Context;
use super::plan::{Build, Part, Test};
use super::shard::{self, Division};
use crate::cmake::ctest::{Links, Text};
use crate::report::baseline::Baseline;
use crate::report::verdict::Scope;
use crate::sys::{Error, Result};

pub struct Step<'a> {
    pub test: &'a Test,
    pub build: &'a Build,
    pub part: usize,
    /// The steps that must have ended first.
    pub after: Vec<usize>,
    /// Those of them that set its fixtures up, and so must not have failed.
    pub needs: Vec<usize>,
    /// The set-ups and clean-ups of its fixtures.
    brings: Vec<usize>,
}

pub struct Chosen<'a> {
    pub steps: Vec<Step<'a>>,
    pub division: Option<Division>,
    /// The classes and names of the tests that other shards have.
    pub elsewhere: HashSet<(&'a str, &'a str)>,
    /// Whether any of those can run.
    pub runs_elsewhere: bool,
}

pub fn choose<'a>(
    context: &Context<'_>,
    parts: &'a [Part],
    baseline: Option<&Baseline>,
) -> Result<Chosen<'a>> {
    let all = link(parts);
    let is_wanted = |test: &Test| match test.scope() {
        Scope::Test => test.is_chosen && context.is_wanted(&test.name),
        _ => !test.is_hook,
    };
    let wanted = (0..all.len()).filter(|index| is_wanted(all[*index].test)).collect();
    let is_kept = with_fixtures(&all, wanted);
    let steps = arrange(all, &is_kept)?;
    let mut chosen =
        Chosen { steps, division: None, elsewhere: HashSet::default(), runs_elsewhere: false };
    let Some(own) = context.options.shard else { return Ok(chosen) };

    let steps = chosen.steps;
    let tests: Vec<_> = steps.iter().map(|step| (step.test, &step.after[..])).collect();
    let (division, indexes) = shard::divide(&tests, own, baseline);
    let is_kept = with_fixtures(&steps, indexes);
    for (step, _) in steps.iter().zip(&is_kept).filter(|(_, is_kept)| !**is_kept) {
        chosen.elsewhere.insert(step.test.key());
        chosen.runs_elsewhere |= !step.test.is_decided();
    }
    Ok(Chosen { steps: arrange(steps, &is_kept)?, division: Some(division), ..chosen })
}

/// Every test, with CTest's rules for `DEPENDS` and fixtures turned into indexes.
fn link(parts: &[Part]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for (part, Part { tests, build }) in parts.iter().enumerate() {
        let first = steps.len();
        let index_by = |words: fn(&Links) -> &[Text]| {
            let mut index: HashMap<&Text, Vec<usize>> = HashMap::default();
            for (at, test) in tests.iter().enumerate() {
                words(&test.links).iter().for_each(|word| index.entry(word).or_default().push(at));
            }
            move |words: &[Text]| -> Vec<usize> {
                words
                    .iter()
                    .filter_map(|word| index.get(word))
                    .flatten()
                    .map(|at| first + at)
                    .collect()
            }
        };
        let named = index_by(|links| std::slice::from_ref(&links.name));
        let setting_up = index_by(|links| &links.sets_up);
        let cleaning_up = index_by(|links| &links.cleans_up);
        let requiring = index_by(|links| &links.requires);
        steps.extend(tests.iter().map(|test| {
            let Links { depends, requires, cleans_up, .. } = &test.links;
            let needs = setting_up(requires);
            let brings = [needs.clone(), cleaning_up(requires)].concat();
            let after =
                [named(depends), needs.clone(), setting_up(cleans_up), requiring(cleans_up)];
            Step { test, build, part, after: after.concat(), needs, brings }
        }));
    }
    steps
}

fn with_fixtures(steps: &[Step<'_>], mut wanted: Vec<usize>) -> Vec<bool> {
    let mut is_kept = vec![false; steps.len()];
    while let Some(index) = wanted.pop() {
        if !std::mem::replace(&mut is_kept[index], true) {
            wanted.extend(&steps[index].brings);
        }
    }
    is_kept
}

/// The kept steps in their own order, but each after those that it waits for.
fn arrange<'a>(steps: Vec<Step<'a>>, is_kept: &[bool]) -> Result<Vec<Step<'a>>> {
    let (mut places, mut count) = (vec![None; steps.len()], 0);
    let mut is_begun = vec![false; steps.len()];
    // A step is on the stack once to be begun, and once more to get its place.
    let mut stack: Vec<(usize, bool)> =
        (0..steps.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, is_ready)) = stack.pop() {
        if is_ready {
            (places[index], count) = (Some(count), count + 1);
        } else if is_kept[index] && places[index].is_none() {
            if std::mem::replace(&mut is_begun[index], true) {
                let name = &steps[index].test.name;
                return Err(Error::fault(format!("the test {name} waits for itself in a circle"))
                    .help("look at its DEPENDS and its fixtures"));
            }
            stack.push((index, true));
            let others = steps[index].after.iter().rev().filter(|other| **other != index);
            stack.extend(others.map(|other| (*other, false)));
        }
    }
    let mut placed: Vec<(usize, Step<'a>)> =
        places.iter().zip(steps).filter_map(|(place, step)| Some(((*place)?, step))).collect();
    placed.sort_by_key(|(place, _)| *place);
    for (place, step) in &mut placed {
        for list in [&mut step.after, &mut step.needs, &mut step.brings] {
            *list = list.iter().filter_map(|old| places[*old]).filter(|new| new != place).collect();
            list.sort_unstable();
            list.dedup();
        }
    }
    Ok(placed.into_iter().map(|(_, step)| step).collect())
}
