//! Sorting and grouping, with one compiled sort behind them.
//!
//! The standard sorts, and each `BTreeMap` that is collected, compile a whole sort for their type.
//! Only loops that a benchmark sees are worth that.

use std::cmp::Ordering;

/// Stable sorts, like the standard ones.
pub trait Order<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (a, b) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])) {
            self.swap(a, b);
        }
    }
}

/// The swaps that sort `count` items, which `compare` knows by their positions.
fn swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut sources: Vec<usize> = (0..count).collect();
    sources.sort_by(|a, b| compare(*a, *b));
    let mut swaps = Vec::new();
    for start in 0..count {
        let mut at = start;
        while let source = std::mem::replace(&mut sources[at], at)
            && source != start
        {
            swaps.push((at, source));
            at = source;
        }
    }
    swaps
}

/// Each item once, in order.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.order();
    items.dedup();
    items
}

/// Pairs in the order of their keys.
pub fn by_key<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, V)> {
    let mut pairs = Vec::from_iter(pairs);
    pairs.order_by(|a, b| a.0.cmp(&b.0));
    pairs
}

/// Each key once, in order, with its values as they came.
pub fn groups<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in by_key(pairs) {
        match groups.last_mut() {
            Some((last, values)) if *last == key => values.push(value),
            _ => groups.push((key, vec![value])),
        }
    }
    groups
}

/// Fills a `BTreeMap` or a `BTreeSet` item by item, where `collect` would sort first.
pub fn inserted<T, C: Default + Extend<T>>(items: impl IntoIterator<Item = T>) -> C {
    let mut all = C::default();
    all.extend(items);
    all
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn each_order_is_the_standard_one() {
        let mut random = fastrand::Rng::with_seed(11);
        for count in 0..200 {
            let pairs: Vec<(u8, usize)> = (0..count).map(|at| (random.u8(..20), at)).collect();
            let mut sorted = pairs.clone();
            sorted.sort_by_key(|(key, _)| *key);
            assert_eq!(by_key(pairs.clone()), sorted);

            let keys = || pairs.iter().map(|(key, _)| *key);
            assert_eq!(distinct(keys()), Vec::from_iter(BTreeSet::from_iter(keys())));

            let mut map: BTreeMap<u8, Vec<usize>> = BTreeMap::new();
            pairs.iter().for_each(|(key, at)| map.entry(*key).or_default().push(*at));
            assert_eq!(groups(pairs), Vec::from_iter(map));
        }
    }
}
