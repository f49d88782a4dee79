//! Hands steps to the threads of the GPUs, each once it may start.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, PoisonError};

use foldhash::HashSet;

use super::order::Step;
use crate::cmake::ctest::Text;
use crate::sys::parallel::lock;

pub struct Queue<'a> {
    steps: &'a [Step<'a>],
    /// The steps that wait for each step.
    followers: Vec<Vec<usize>>,
    state: Mutex<State<'a>>,
    changed: Condvar,
}

#[derive(Default)]
struct State<'a> {
    ready: BTreeSet<usize>,
    /// For how many steps each still waits.
    waits_for: Vec<usize>,
    has_failed: Vec<bool>,
    /// With the part that they belong to.
    locks: HashSet<(usize, &'a Text)>,
    running: usize,
    is_serial: bool,
    is_stopped: bool,
}

pub struct Turn {
    pub index: usize,
    /// The set-ups of its fixtures that have failed.
    pub lacking: Vec<usize>,
}

fn locks<'a>(step: &Step<'a>) -> impl Iterator<Item = (usize, &'a Text)> {
    let part = step.part;
    step.test.links.locks.iter().map(move |name| (part, name))
}

impl<'a> Queue<'a> {
    pub fn new(steps: &'a [Step<'a>]) -> Self {
        let mut followers = vec![Vec::new(); steps.len()];
        for (index, step) in steps.iter().enumerate() {
            step.after.iter().for_each(|other| followers[*other].push(index));
        }
        let state = State {
            ready: (0..steps.len()).filter(|index| steps[*index].after.is_empty()).collect(),
            waits_for: steps.iter().map(|step| step.after.len()).collect(),
            has_failed: vec![false; steps.len()],
            ..State::default()
        };
        Self { steps, followers, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a step. `None` once there will be no more.
    pub fn take(&self) -> Option<Turn> {
        let mut state = lock(&self.state);
        while !state.is_stopped && (state.running > 0 || !state.ready.is_empty()) {
            let is_free =
                |index: &usize| !locks(&self.steps[*index]).any(|name| state.locks.contains(&name));
            let is_serial = |index: &usize| self.steps[*index].test.links.is_serial;
            let next = state.ready.iter().copied().find(is_free);
            let next =
                next.filter(|next| state.running == 0 || !(state.is_serial || is_serial(next)));
            let Some(index) = next else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            state.ready.remove(&index);
            state.locks.extend(locks(&self.steps[index]));
            state.running += 1;
            state.is_serial = is_serial(&index);
            let needs = self.steps[index].needs.iter().copied();
            return Some(Turn {
                index,
                lacking: needs.filter(|at| state.has_failed[*at]).collect(),
            });
        }
        None
    }

    pub fn finish(&self, index: usize, has_failed: bool) {
        let mut state = lock(&self.state);
        locks(&self.steps[index]).for_each(|name| _ = state.locks.remove(&name));
        state.running -= 1;
        state.has_failed[index] = has_failed;
        for follower in &self.followers[index] {
            state.waits_for[*follower] -= 1;
            if state.waits_for[*follower] == 0 {
                state.ready.insert(*follower);
            }
        }
        self.changed.notify_all();
    }

    pub fn stop(&self) {
        lock(&self.state).is_stopped = true;
        self.changed.notify_all();
    }
}
