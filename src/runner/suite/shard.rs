//! Dividing a run into shards. Each works out the whole division by itself, and takes its part.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::plan::Test;
use crate::format::digest::Digest;
use crate::report::baseline::Baseline;
use crate::report::verdict::Scope;
use crate::sys::grouped;

/// Part `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u16,
    pub count: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Division {
    #[serde(flatten)]
    pub shard: Shard,
    /// Of which test went where. Shards with one digest have each test exactly once.
    pub digest: String,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse::<u16>().ok();
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: number(index)?, count: number(count)? }));
        let shard = shard.filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or("expected I/N, with I from 1 to N, such as 2/3")
    }
}

/// `tests` come with the indexes of those that they wait for. Returns the indexes of `own`.
pub fn divide(
    tests: &[(&Test, &[usize])],
    own: Shard,
    baseline: Option<&Baseline>,
) -> (Division, Vec<usize>) {
    let weights = weights(tests, baseline);
    let mut groups: Vec<Vec<usize>> = groups(tests);
    let weight = |group: &[usize]| group.iter().map(|index| weights[*index]).sum::<u64>();
    groups.sort_by_cached_key(|group| Reverse(weight(group)));

    let mut loads: BinaryHeap<_> = (1..=own.count).map(|index| Reverse((0, index))).collect();
    // A failure that is no test's is told once, by the first shard.
    let is_whole = |(test, _): &(&Test, _)| test.scope() != Scope::Test && !test.is_hook;
    let mut taken: Vec<usize> =
        (0..tests.len()).filter(|index| own.index == 1 && is_whole(&tests[*index])).collect();
    let mut record = String::new();
    for group in groups {
        let Some(mut lightest) = loads.peek_mut() else { break };
        let Reverse((load, index)) = &mut *lightest;
        *load += weight(&group);
        record.extend(group.iter().map(|test| format!("{index} {}\n", tests[*test].0.name)));
        taken.extend(group.iter().filter(|_| *index == own.index));
    }
    (Division { shard: own, digest: Digest::of(record).short() }, taken)
}

/// Milliseconds. A test that the baseline lacks counts as an average one.
fn weights(tests: &[(&Test, &[usize])], baseline: Option<&Baseline>) -> Vec<u64> {
    let times = baseline.map(Baseline::times).unwrap_or_default();
    let time = |test: &Test| times.get(&test.key()).map(|time| u64::from((time * 1000.0) as u32));
    let known: Vec<u64> = tests.iter().filter_map(|(test, _)| time(test)).collect();
    let average = known.iter().sum::<u64>() / known.len().max(1) as u64;
    tests.iter().map(|(test, _)| time(test).unwrap_or(average) + 1).collect()
}

/// The tests that stay together: one waits for the other, or a baseline knows them by one name.
fn groups(tests: &[(&Test, &[usize])]) -> Vec<Vec<usize>> {
    let mut leaders: Vec<usize> = (0..tests.len()).collect();
    let leader = |leaders: &mut [usize], mut index: usize| {
        while leaders[index] != index {
            leaders[index] = leaders[leaders[index]];
            index = leaders[index];
        }
        index
    };
    let is_test = |index: &usize| tests[*index].0.scope() == Scope::Test;
    let by_name: HashMap<&str, usize> =
        tests.iter().enumerate().map(|(index, (test, _))| (&*test.name, index)).collect();
    for index in (0..tests.len()).filter(is_test) {
        let (test, after) = tests[index];
        let namesake = test.name.rsplit_once(" #").and_then(|(bare, _)| by_name.get(bare));
        for other in after.iter().chain(namesake).copied().filter(is_test) {
            let (one, other) = (leader(&mut leaders, index), leader(&mut leaders, other));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let led = (0..tests.len()).filter(is_test).map(|index| (leader(&mut leaders, index), index));
    grouped(led).into_values().collect()
}
