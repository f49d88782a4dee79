//! Threads for work that waits on the network, a lock or a child. Work that computes uses rayon.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// At most `width` threads begin the items in order, and none after one has failed. Results come
/// in the items' order.
pub fn try_map<T: Sync, U: Send, E: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let worker = || {
        while !has_failed.load(Ordering::Relaxed) {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(index, item);
            has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
            lock(&results).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..width.min(items.len()) {
            // With no more threads to be had, this one does the rest.
            _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

pub fn map<T: Sync, U: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> U + Sync,
) -> Vec<U> {
    let Ok(all) = try_map(items, width, |index, item| Ok::<_, Infallible>(work(index, item)));
    all
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_and_a_failure_is_never_lost() {
        let items: Vec<usize> = (0..500).collect();
        assert_eq!(map(&items, 7, |_, item| *item), items);
        for bad in [0, 250, 499] {
            let work = |item: &usize| if *item == bad { Err(bad) } else { Ok(*item) };
            assert_eq!(try_map(&items, 7, |_, item| work(item)), Err(bad));
        }
    }

    #[test]
    fn no_item_is_begun_after_a_failure() {
        let begun = AtomicUsize::new(0);
        let fail = |_, (): &()| Err::<(), _>(begun.fetch_add(1, Ordering::Relaxed));
        assert_eq!(try_map(&[(); 9], 1, fail), Err(0));
        assert_eq!(begun.into_inner(), 1);
    }
}
