//! One `-j` budget for all components.
//!
//! A running Ninja cannot be given more jobs, and only the newest releases join a jobserver. So each
//! build takes a fair share, and is started again with more once others have finished.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::sys::parallel::lock;
use crate::sys::{Blame, Error, Result, process};

pub fn cancelled() -> Error {
    Error::new("stopped, since another component has failed").blaming(Blame::Nobody)
}

pub struct Budget {
    total: usize,
    state: Mutex<State>,
    is_cancelled: AtomicBool,
}

#[derive(Default)]
struct State {
    taken: usize,
    holders: usize,
}

/// One component's part of the budget, given back on drop.
pub struct Share<'a> {
    budget: &'a Budget,
    pub jobs: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, state: Mutex::default(), is_cancelled: AtomicBool::new(false) }
    }

    /// Stops the builds that run, and those that wait.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Waits for one job.
    pub(super) fn join(&self) -> Result<Share<'_>> {
        lock(&self.state).holders += 1;
        let mut share = Share { budget: self, jobs: 0 };
        loop {
            process::check_interrupt()?;
            if self.is_cancelled() {
                return Err(cancelled());
            }
            if share.take(|_| 1) > 0 {
                return Ok(share);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Share<'_> {
    fn within_reach(&self, state: &State) -> usize {
        self.budget.total.div_ceil(state.holders).min(self.budget.total - state.taken + self.jobs)
    }

    fn take(&mut self, wanted: impl Fn(usize) -> usize) -> usize {
        let mut state = lock(&self.budget.state);
        let reach = self.within_reach(&state);
        let jobs = wanted(reach).min(reach);
        state.taken = state.taken - self.jobs + jobs;
        self.jobs = jobs;
        jobs
    }

    /// Takes, or goes back to, an equal part of the budget.
    pub fn take_fair_part(&mut self) -> usize {
        self.take(|reach| reach)
    }

    /// Whether more jobs would make up for the compiles that a restart throws away.
    pub fn is_worth_growing(&self, steps_left: u64) -> bool {
        let reach = self.within_reach(&lock(&self.budget.state));
        2 * reach >= 3 * self.jobs && steps_left >= 3 * reach as u64
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.budget.state);
        state.taken -= self.jobs;
        state.holders -= 1;
    }
}
