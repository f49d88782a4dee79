//! One `-j` budget for all components.
//!
//! A running Ninja cannot be given more jobs, only the newest releases join a jobserver, and a step that
//! is stopped may leave half its work behind. So each build keeps the share that it starts with. Short
//! builds divide the jobs; a long one waits until it can have most of them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::sys::parallel::lock;
use crate::sys::{Blame, Error, Result, process};

/// A build is long if it has this many commands for each job of the budget.
const LONG: usize = 8;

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
    jobs: usize,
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
        share.wait(|free| free.min(1))?;
        Ok(share)
    }
}

impl Share<'_> {
    /// `choose` is given the number of jobs that no other component has.
    fn take(&mut self, choose: impl Fn(usize, &State) -> usize) -> usize {
        let mut state = lock(&self.budget.state);
        let of_others = state.taken - self.jobs;
        self.jobs = choose(self.budget.total - of_others, &state);
        state.taken = of_others + self.jobs;
        self.jobs
    }

    /// Until `choose` takes any.
    fn wait(&mut self, choose: impl Fn(usize) -> usize) -> Result<usize> {
        loop {
            process::check_interrupt()?;
            if self.budget.is_cancelled() {
                return Err(cancelled());
            }
            if self.take(|free, _| choose(free)) > 0 {
                return Ok(self.jobs);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Takes, or goes back to, an equal part of the budget.
    pub fn take_fair_part(&mut self) -> usize {
        let total = self.budget.total;
        self.take(|free, state| free.min(total.div_ceil(state.holders)))
    }

    pub fn take_for_build(&mut self, count_commands: impl FnOnce() -> usize) -> Result<usize> {
        let total = self.budget.total;
        if self.take_fair_part() == total || count_commands() <= LONG * total {
            return Ok(self.take_fair_part());
        }
        self.wait(|free| if 4 * free >= 3 * total { free } else { 0 })
    }

    pub fn keep_one(&mut self) {
        self.take(|_, _| 1);
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.budget.state);
        state.taken -= self.jobs;
        state.holders -= 1;
    }
}
