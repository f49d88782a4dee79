//! Running the steps, one on each GPU at a time: retries, evidence, and the stop for a broken runner.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::attempt::{self, Attempt};
use super::background::Background;
use super::context::Context;
use super::evidence::{self, Failure};
use super::gpus::{Gpu, Machine};
use super::order::Step;
use super::plan::Kind;
use super::queue::{Queue, Turn};
use super::rehearsal;
use crate::model::environment::variables::Changes;
use crate::model::host::Host;
use crate::report::verdict::{Status, TestResult, Verdict};
use crate::sys::parallel::{self, lock};
use crate::sys::progress::{Event, Phase};
use crate::sys::{Result, process};

pub struct Ran {
    pub results: Vec<TestResult>,
    /// Why the run was stopped.
    pub broken_runner: Option<String>,
}

struct Executor<'a> {
    context: &'a Context<'a>,
    steps: &'a [Step<'a>],
    machine: Machine<'a>,
    queue: Queue<'a>,
    results: Mutex<Vec<Option<TestResult>>>,
    /// What tests have left running, with their indexes.
    backgrounds: Mutex<Vec<(usize, Background)>>,
    broken_runner: OnceLock<String>,
}

/// The results that need no run.
pub fn decided(context: &Context<'_>, steps: &[Step<'_>]) -> Ran {
    let result = |step: &Step<'_>| Some(unrun(context, step, step.test.decided_verdict()?));
    Ran { results: steps.iter().filter_map(result).collect(), broken_runner: None }
}

pub fn run_all(context: &Context<'_>, host: &Host, steps: &[Step<'_>]) -> Result<Ran> {
    if steps.iter().all(|step| step.test.is_decided()) {
        return Ok(decided(context, steps));
    }
    let executor = Executor {
        context,
        steps,
        machine: Machine::new(context, host)?,
        queue: Queue::new(steps),
        results: Mutex::new(vec![None; steps.len()]),
        backgrounds: Mutex::default(),
        broken_runner: OnceLock::new(),
    };
    executor.machine.odd_one_out().into_iter().for_each(|cause| executor.give_up(cause));
    let gpus = &executor.machine.gpus;
    parallel::try_map(gpus, gpus.len(), |_, gpu| {
        executor.serve(gpu).inspect_err(|_| executor.queue.stop())
    })?;

    let mut results = std::mem::take(&mut *lock(&executor.results));
    for (index, background) in lock(&executor.backgrounds).drain(..) {
        let findings = background.finish(context)?;
        let Some(result) = results[index].as_mut() else { continue };
        if !result.verdict.has_leaked {
            result.verdict.add_findings(&findings);
        }
        if result.status().is_failure() && result.bundle.is_none() {
            result.bundle = bundle(context, &steps[index], &Failure::of(&result.verdict));
        }
    }
    let not_run = Verdict::new(Status::Skipped, "it was not run: the runner is broken");
    let mut reported = Vec::new();
    for (step, result) in steps.iter().zip(results) {
        let verdict = || step.test.decided_verdict().unwrap_or_else(|| not_run.clone());
        let result = result.unwrap_or_else(|| unrun(context, step, verdict()));
        // A fixture that --only leaves out has run all the same, and is reported if it ever failed.
        let has_failed = result.status().is_failure() || result.status() == Status::Flaky;
        if has_failed || (context.is_wanted(&result.name) && !step.test.is_hook) {
            reported.push(result);
        }
    }
    Ok(Ran { results: reported, broken_runner: executor.broken_runner.get().cloned() })
}

impl Executor<'_> {
    fn serve(&self, gpu: &Gpu) -> Result<()> {
        while let Some(Turn { index, lacking }) = self.queue.take() {
            let step = &self.steps[index];
            let (result, has_failed) = match self.verdict_without_run(step, &lacking) {
                Some(verdict) => (unrun(self.context, step, verdict), true),
                None => self.run(index, gpu)?,
            };
            lock(&self.results)[index] = Some(result);
            self.queue.finish(index, has_failed);
            process::check_interrupt()?;
        }
        Ok(())
    }

    fn verdict_without_run(&self, step: &Step<'_>, lacking: &[usize]) -> Option<Verdict> {
        let is_disabled = matches!(&step.test.kind, Kind::Ctest(rules) if rules.is_disabled);
        if lacking.is_empty() || is_disabled {
            return step.test.decided_verdict();
        }
        if self.context.driver.is_some() {
            return Some(rehearsal::without_fixture());
        }
        let names: Vec<&str> = lacking.iter().map(|index| &*self.steps[*index].test.name).collect();
        let detail = format!("Failed test dependencies: {}", names.join(" "));
        Some(Verdict::new(Status::NotBuilt, detail))
    }

    /// Returns the result, and whether the tests that need this one must do without it.
    fn run(&self, index: usize, gpu: &Gpu) -> Result<(TestResult, bool)> {
        let (context, step) = (self.context, &self.steps[index]);
        let first = self.attempt(index, gpu)?;
        let mut result = result_of(step, first.verdict.clone(), first.time);
        // Before a retry can change what the test has left.
        let failure = Failure { verdict: &first.verdict, attempt: Some(&first) };
        result.bundle = bundle(context, step, &failure);
        let mut has_failed = first.own_status.is_failure();
        // No later attempt undoes a leak or builds a program, and a known failure needs none.
        let may_pass = |verdict: &Verdict| {
            verdict.status.is_failure() && verdict.status != Status::NotBuilt && !verdict.has_leaked
        };
        let retries = match context.suite.known_failure(&result) {
            None if may_pass(&first.verdict) => u32::from(context.options.retries),
            _ => 0,
        };
        let mut last = None;
        for number in (2..retries + 2).take_while(|_| self.broken_runner.get().is_none()) {
            let again = last.insert(self.attempt(index, gpu)?);
            result.attempts = Some(number);
            if matches!(again.verdict.status, Status::Passed | Status::Rehearsed) {
                result.verdict = result.verdict.flaky();
                result.verdict.own_failure = again.verdict.own_failure;
                has_failed = again.own_status.is_failure();
                break;
            } else if again.verdict.has_leaked {
                result.verdict = result_of(step, again.verdict.clone(), again.time).verdict;
                break;
            }
        }
        if let Some((last, place)) = last.zip(result.bundle.as_ref()) {
            let added = evidence::add_retry(context, step, place, &last.verdict);
            _ = added.inspect_err(|error| (context.progress)(Event::Warning(&error.to_string())));
        }
        Ok((result, has_failed))
    }

    /// One attempt and, unless the test passed, a look at the GPUs that it had.
    fn attempt(&self, index: usize, gpu: &Gpu) -> Result<Attempt> {
        let (context, step) = (self.context, &self.steps[index]);
        let (changes, gpus) = match step.test.links.is_serial {
            true => (&Changes::default(), &self.machine.gpus[..]),
            false => (&gpu.changes, std::slice::from_ref(gpu)),
        };
        let run = || attempt::run(context, step.test, changes);
        let mut attempt = context.announce(&step.test.name, Phase::Running, run)?;
        lock(&self.backgrounds).extend(attempt.background.take().map(|left| (index, left)));
        // Many tests skip themselves when they find no GPU.
        if attempt.has_started && attempt.own_status != Status::Passed {
            for gpu in gpus.iter().take_while(|_| self.broken_runner.get().is_none()) {
                if let Some(cause) = self.machine.breakage(gpu)? {
                    self.give_up(format!("after the test {}, {cause}", step.test.name));
                }
            }
        }
        Ok(attempt)
    }

    fn give_up(&self, cause: String) {
        _ = self.broken_runner.set(cause);
        self.queue.stop();
    }
}

fn result_of(step: &Step<'_>, mut verdict: Verdict, time: Duration) -> TestResult {
    verdict.name_cause(None);
    verdict.shorten();
    let result = TestResult::new(&step.test.name, verdict, time);
    TestResult { class: step.test.class.clone(), scope: step.test.scope(), ..result }
}

fn unrun(context: &Context<'_>, step: &Step<'_>, verdict: Verdict) -> TestResult {
    let bundle = bundle(context, step, &Failure::of(&verdict));
    TestResult { bundle, ..result_of(step, verdict, Duration::ZERO) }
}

/// Writes the bundle, if the verdict is a failure. One that cannot be written must not hide that.
fn bundle(context: &Context<'_>, step: &Step<'_>, failure: &Failure<'_>) -> Option<PathBuf> {
    let status = failure.verdict.status;
    if !status.is_failure() || status == Status::NoTests {
        return None;
    }
    let name = &step.test.name;
    let write = || evidence::write(context, step, failure);
    let warn =
        |error: &_| (context.progress)(Event::Warning(&format!("no bundle for {name}: {error}")));
    context.announce(name, Phase::CollectingEvidence, write).inspect_err(warn).ok()
}
