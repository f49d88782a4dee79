//! Threads for work that waits on the network, a lock or a child. Rayon's are for work that computes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Maps `items` in order on at most `width` threads. No item is begun after one has failed.
pub fn try_map<T: Sync, U: Send, E: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let results = Mutex::new(Vec::new());
    let worker = || {
        while !has_failed.load(Ordering::Relaxed) {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return };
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
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

pub fn map<T: Sync, U: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(usize, &T) -> U + Sync,
) -> Vec<U> {
    let Ok(all) =
        try_map(items, width, |index, item| Ok::<_, std::convert::Infallible>(work(index, item)));
    all
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}
