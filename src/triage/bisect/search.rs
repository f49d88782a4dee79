//! Which sets of units make the command fail. It knows nothing of trees.
//!
//! The empty set passes and the whole one fails. Delta debugging shrinks a failing set until no unit
//! can go. A unit is guilty if the set passes without it; one that stays only because the set cannot
//! be judged without it is not. Then the search goes on without each guilty unit in turn, since
//! there may be other causes.

use std::collections::{BTreeMap, BTreeSet};

use crate::sys::Result;

/// Of the units that cannot leave a set one by one, at most this many are tried in every combination.
const COMBINED: usize = 6;

/// Positions of units, in order.
pub type Set = Vec<usize>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Passes,
    Fails,
    Unknown,
}

#[derive(Clone)]
pub struct Found {
    /// Without any one of these, the set passes.
    separable: Set,
    /// Without all of these it passes, and without some it cannot be judged.
    pub inseparable: Set,
    /// The others cannot be judged without these.
    pub needs: Set,
}

pub struct Causes {
    pub found: Vec<Found>,
    /// Units that are not guilty as far as is known, but were in no set that passes.
    pub unchecked: Set,
    /// The sets whose outcomes do not follow from those of others.
    pub decisive: Vec<Set>,
}

struct Search<'a> {
    judge: &'a mut dyn FnMut(&[usize]) -> Result<Outcome>,
    known: BTreeMap<Set, Outcome>,
    found: Vec<Found>,
}

pub fn without(set: &[usize], gone: &[usize]) -> Set {
    set.iter().copied().filter(|unit| !gone.contains(unit)).collect()
}

fn union(a: &[usize], b: &[usize]) -> Set {
    BTreeSet::from_iter(a.iter().chain(b).copied()).into_iter().collect()
}

impl Found {
    pub fn guilty(&self) -> Set {
        union(&self.separable, &self.inseparable)
    }

    /// A need that a guilty unit only `leads_to` may be what fails, so the two share the guilt.
    pub fn share_guilt(&mut self, leads_to: impl Fn(usize, usize) -> bool) {
        loop {
            let guilty = self.guilty().into_iter();
            let mut pairs = guilty.flat_map(|from| self.needs.iter().map(move |to| [from, *to]));
            let Some(pair) = pairs.find(|[from, to]| leads_to(*from, *to)) else { return };
            self.separable = without(&self.separable, &pair);
            self.needs = without(&self.needs, &pair);
            self.inseparable = union(&self.inseparable, &pair);
        }
    }

    /// The set that fails.
    pub fn all(&self) -> Set {
        union(&self.guilty(), &self.needs)
    }
}

/// There is at least one unit, and so at least one cause.
pub fn causes(units: usize, judge: &mut dyn FnMut(&[usize]) -> Result<Outcome>) -> Result<Causes> {
    let all = Set::from_iter(0..units);
    let known = [(Set::new(), Outcome::Passes), (all.clone(), Outcome::Fails)].into();
    let mut search = Search { judge, known, found: Vec::new() };
    search.explore(all.clone())?;
    let Search { known, mut found, .. } = search;
    found.sort_by_key(Found::guilty);
    let follows = |set: &Set, outcome: Outcome| {
        let mut alike = known.iter().filter(|other| other.0 != set && *other.1 == outcome);
        alike.any(|(other, _)| match outcome {
            Outcome::Passes => without(set, other).is_empty(),
            Outcome::Fails => without(other, set).is_empty(),
            Outcome::Unknown => false,
        })
    };
    let decisive = known.iter().filter(|(set, outcome)| !follows(set, **outcome));
    let decisive = decisive.map(|(set, _)| set.clone()).collect();
    let passing = known.into_iter().filter(|(_, outcome)| *outcome == Outcome::Passes);
    let judged = passing.map(|(set, _)| set).chain(found.iter().map(Found::guilty));
    Ok(Causes { unchecked: judged.fold(all, |rest, set| without(&rest, &set)), found, decisive })
}

impl Search<'_> {
    fn outcome(&mut self, set: &[usize]) -> Result<Outcome> {
        if !self.known.contains_key(set) {
            let outcome = (self.judge)(set)?;
            self.known.insert(set.into(), outcome);
        }
        Ok(self.known[set])
    }

    fn first_failing(&mut self, sets: impl IntoIterator<Item = Set>) -> Result<Option<Set>> {
        for set in sets {
            if self.outcome(&set)? == Outcome::Fails {
                return Ok(Some(set));
            }
        }
        Ok(None)
    }

    /// Finds the causes within `set`.
    fn explore(&mut self, set: Set) -> Result<()> {
        let is_within = |cause: &&Found| without(&cause.guilty(), &set).is_empty();
        let cause = match self.found.iter().find(is_within).cloned() {
            Some(cause) => cause,
            None if self.outcome(&set)? == Outcome::Passes => return Ok(()),
            None => {
                let Some(cause) = self.isolate(set.clone())? else { return Ok(()) };
                self.found.push(cause.clone());
                cause
            }
        };
        let cures = cause.separable.chunks(1).chain([&cause.inseparable[..]]);
        cures.filter(|cure| !cure.is_empty()).try_for_each(|cure| self.explore(without(&set, cure)))
    }

    /// `None` if neither `set` nor any part of it is seen to fail.
    fn isolate(&mut self, set: Set) -> Result<Option<Found>> {
        let set = self.shrink(set)?;
        if self.outcome(&set)? != Outcome::Fails {
            return Ok(None);
        }
        let (mut separable, mut stuck) = (Set::new(), Set::new());
        for unit in &set {
            match self.outcome(&without(&set, &[*unit]))? {
                Outcome::Passes => separable.push(*unit),
                _ => stuck.push(*unit),
            }
        }
        // A library and its users may be able to leave together.
        let count = if stuck.len() <= COMBINED { 1_usize << stuck.len() } else { 2 };
        let mut parts = Vec::from_iter((0..count - 1).map(|bits| {
            let kept =
                stuck.iter().take(COMBINED).enumerate().filter(|(at, _)| bits >> at & 1 == 1);
            union(&separable, &Set::from_iter(kept.map(|(_, unit)| *unit)))
        }));
        parts.sort_by_key(Vec::len);
        if let Some(smaller) = self.first_failing(parts)? {
            return self.isolate(smaller);
        }
        Ok(Some(match self.outcome(&separable)? {
            Outcome::Passes => Found { separable, inseparable: stuck, needs: Set::new() },
            _ => Found { separable, inseparable: Set::new(), needs: stuck },
        }))
    }

    /// Zeller's ddmin.
    fn shrink(&mut self, mut set: Set) -> Result<Set> {
        let mut count = 2;
        while set.len() > 1 {
            let parts = Vec::from_iter(set.chunks(set.len().div_ceil(count)).map(Set::from));
            let rests = Vec::from_iter(parts.iter().map(|part| without(&set, part)));
            if let Some(part) = self.first_failing(parts)? {
                (set, count) = (part, 2);
            } else if let Some(rest) = self.first_failing(rests)? {
                (set, count) = (rest, (count - 1).max(2));
            } else if count < set.len() {
                count *= 2;
            } else {
                break;
            }
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_is_found_and_units_that_only_load_together_are_not_blamed() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut units = Set::from_iter(0..random.usize(10..30));
            random.shuffle(&mut units);
            let mut unused = units.iter().copied();
            let mut take = |count| union(&Set::from_iter(unused.by_ref().take(count)), &[]);
            let mut guilty: Vec<Set> =
                (0..random.usize(1..3)).map(|_| take(random.usize(1..4))).collect();
            let tied = [take(random.usize(..3)), take(random.usize(..3))];
            let mut judge = |set: &[usize]| {
                let is_torn = |own: &Set| ![0, own.len()].contains(&without(own, set).len());
                Ok(match guilty.iter().any(|cause| without(cause, set).is_empty()) {
                    _ if tied.iter().any(is_torn) => Outcome::Unknown,
                    true => Outcome::Fails,
                    false => Outcome::Passes,
                })
            };
            let Causes { found, unchecked, .. } = causes(units.len(), &mut judge).unwrap();
            guilty.sort();
            assert_eq!(Vec::from_iter(found.iter().map(Found::all)), guilty, "seed {seed}");
            assert!(unchecked.is_empty(), "seed {seed}");
        }
    }
}
