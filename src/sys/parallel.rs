//! Work on many items at once. Results come in the items' order.
//!
//! Both kinds of threads see the work as `dyn Fn`, so that each is compiled once.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// Does the work on the item of that index.
type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// For work that waits on the network, a lock or a child: at most `width` threads of its own,
/// which begin the items in order. No item is begun after one has failed.
pub fn try_map<T: Sync, U: Send, E: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let run = |task: Task<'_>| on_own_threads(items.len(), width, task);
    gather(items.len(), &run, &|index| work(index, &items[index]))
}

pub fn map<T: Sync, U: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> U + Sync,
) -> Vec<U> {
    let Ok(all) = try_map(items, width, |index, item| Ok::<_, Infallible>(work(index, item)));
    all
}

/// For work that computes or reads files: rayon's threads. No item is begun after one has failed.
pub fn try_compute<'a, T: Sync, U: Send, E: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    gather(items.len(), &|task| on_the_pool(items.len(), task), &|index| work(&items[index]))
}

pub fn compute<'a, T: Sync, U: Send>(items: &'a [T], work: impl Fn(&'a T) -> U + Sync) -> Vec<U> {
    let Ok(all) = try_compute(items, |item| Ok::<_, Infallible>(work(item)));
    all
}

/// Computes for both sides of a comparison.
pub fn both<U: Send>(work: impl Fn(usize) -> U + Sync) -> [U; 2] {
    let Ok(both) = compute(&[0, 1], |side| work(*side)).try_into() else {
        unreachable!("each item has a result")
    };
    both
}

fn gather<U: Send, E: Send>(
    count: usize,
    run: &dyn Fn(Task<'_>),
    work: &(dyn Fn(usize) -> Result<U, E> + Sync),
) -> Result<Vec<U>, E> {
    let has_failed = AtomicBool::new(false);
    let slots: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
    run(&|index| {
        if !has_failed.load(Ordering::Relaxed) {
            let result = work(index).inspect_err(|_| has_failed.store(true, Ordering::Relaxed));
            *lock(&slots[index]) = Some(result);
        }
    });
    let mut results = Vec::with_capacity(count);
    for slot in &slots {
        // A slot is empty only if another holds an error.
        if let Some(result) = lock(slot).take() {
            results.push(result?);
        }
    }
    Ok(results)
}

fn on_own_threads(count: usize, width: usize, task: Task<'_>) {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.take_while(|index| *index < count).for_each(task);
    };
    std::thread::scope(|scope| {
        for _ in 1..width.min(count) {
            // With no more threads to be had, this one does the rest.
            _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
}

/// Any item may be taken over by an idle thread, since a few large files can be most of the work.
fn on_the_pool(count: usize, task: Task<'_>) {
    (0..count).into_par_iter().with_max_len(1).for_each(task);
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
        assert_eq!(compute(&items, |item| *item), items);
        assert_eq!(map(&items, 7, |_, item| *item), items);
        for bad in [0, 250, 499] {
            let work = |item: &usize| if *item == bad { Err(bad) } else { Ok(*item) };
            assert_eq!(try_compute(&items, work), Err(bad));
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
