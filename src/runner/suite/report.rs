//! What came of a run: a result for each test, whether the job may go on, JUnit and Markdown.

use std::fmt::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::execute::Ran;
use super::identity::Identity;
use super::options::Goal;
use super::order::Chosen;
use super::shard::Division;
use crate::model::rocm::GpuTarget;
use crate::report::baseline::{Baseline, Comparison, REHEARSAL_LEAD};
use crate::report::verdict::{Scope, Status, TestResult, Verdict};
use crate::report::{junit, lossy, markdown_text};
use crate::runner::virtual_gpu::NOT_EXECUTED;
use crate::sys::paths::show;

/// A job summary may hold 1 MiB.
const ROW_LIMIT: usize = 1000;

/// If nothing was built, here or in the baseline, no failure is new, and the run must still fail.
fn has_run(tests: &[TestResult]) -> bool {
    let unrun = [Status::NotBuilt, Status::NoTests, Status::Skipped];
    tests
        .iter()
        .any(|test| !unrun.contains(&test.status()) || test.verdict.unknown_request.is_some())
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub suite: String,
    pub gpus: Vec<GpuTarget>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub virtual_gpus: Vec<String>,
    /// On virtual GPUs: that kernels were not executed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Division>,
    /// Of a shard. Only those that agree in it make one run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// With `--build-only` or `--list`, the tests that a run would have. `tests` then has only failures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Vec<String>>,
    /// Why the run was stopped, through no fault of the tests that were left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_runner: Option<String>,
    /// Whether the job may go on.
    pub ok: bool,
    pub informational: bool,
    #[serde(serialize_with = "lossy")]
    pub output: PathBuf,
    pub tests: Vec<TestResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

/// The failure of a run that did nothing. A request that the virtual GPU does not know is no fault
/// of the suite's.
fn idleness<'a>(suite: &str, tests: impl Iterator<Item = &'a TestResult>) -> Option<TestResult> {
    let mut tests = tests.peekable();
    let cause = match tests.peek() {
        None => "no test matches --only and --exclude",
        Some(_) => "every test was skipped",
    };
    let is_idle = tests
        .all(|test| test.status() == Status::Skipped && test.verdict.unknown_request.is_none());
    is_idle.then(|| TestResult::of_whole(suite, Verdict::new(Status::NoTests, cause)))
}

impl Report {
    pub(super) fn new(
        context: &Context<'_>,
        chosen: &Chosen<'_>,
        baseline: Option<&Baseline>,
        identity: Option<Identity>,
        ran: Ran,
    ) -> Self {
        let (suite, options) = (context.suite, context.options);
        let Ran { results: mut tests, broken_runner } = ran;
        let named = chosen
            .steps
            .iter()
            .map(|step| step.test)
            .filter(|test| test.scope() == Scope::Test && context.is_wanted(&test.name));
        let is_run = options.goal == Goal::Run;
        // What another shard or a later run does is not for this one to judge.
        let runs_elsewhere = chosen.runs_elsewhere
            || (tests.is_empty() && !chosen.elsewhere.is_empty())
            || (!is_run && named.clone().any(|test| !test.is_decided()));
        if !runs_elsewhere && chosen.elsewhere.is_empty() && broken_runner.is_none() {
            // A flaky fixture does not stand in for the tests that were asked for.
            let counts = |test: &&TestResult| {
                test.status() != Status::Flaky
                    || (test.scope == Scope::Test && context.is_wanted(&test.name))
            };
            tests.extend(idleness(&suite.name, tests.iter().filter(counts)));
        }
        for test in &mut tests {
            test.known_failure = suite.known_failure(test).map(|known| known.reason.trim().into());
            let is_listed =
                || suite.file.known_failures.iter().any(|known| known.names(&test.name));
            if test.status() == Status::Passed && test.verdict.detail.is_empty() && is_listed() {
                test.verdict.detail = "warning: it is listed as a known failure".into();
            }
        }

        let own: foldhash::HashSet<_> = chosen.steps.iter().map(|step| step.test.key()).collect();
        let titles: foldhash::HashSet<String> = tests.iter().map(TestResult::title).collect();
        // The first shard tells of the tests that no shard has.
        let tells_vanished = options.shard.is_none_or(|shard| shard.index == 1);
        let applies = |case: &junit::Case| {
            let key = (&*case.class, &*case.name);
            let is_gone = !own.contains(&key) && !chosen.elsewhere.contains(&key);
            titles.contains(&case.title())
                || (is_gone && tells_vanished && context.is_wanted(&case.title()))
        };
        let compare = |baseline: &Baseline| baseline.compare(&mut tests, applies);
        let baseline = baseline.map(compare);
        let has_new_failure = match &baseline {
            Some(comparison) => !comparison.new.is_empty(),
            None => tests.iter().any(TestResult::is_unexpected_failure),
        };
        let is_complete =
            broken_runner.is_none() && tests.iter().all(|test| test.status() != Status::NoTests);
        let informational = options.informational || suite.file.informational;
        Self {
            suite: suite.name.clone(),
            gpus: context.places.targets.clone(),
            virtual_gpus: options.virtual_gpus.iter().map(ToString::to_string).collect(),
            caveat: (context.driver.is_some() && is_run).then(|| NOT_EXECUTED.into()),
            shard: chosen.division.clone(),
            identity,
            planned: (!is_run).then(|| named.map(|test| test.name.clone()).collect()),
            ok: is_complete
                && (informational || ((runs_elsewhere || has_run(&tests)) && !has_new_failure)),
            broken_runner,
            informational,
            output: context.output.named.clone(),
            baseline,
            tests,
        }
    }

    /// The report of one whole run. `is_complete` says that `shards` are all of them.
    pub(super) fn join(shards: Vec<Self>, is_complete: bool) -> Option<Self> {
        let mut whole = shards.into_iter().reduce(|mut whole, shard| {
            whole.ok &= shard.ok;
            whole.tests.extend(shard.tests);
            whole.broken_runner = whole.broken_runner.or(shard.broken_runner);
            if let Some(other) = shard.baseline {
                whole.baseline.get_or_insert_default().add(other);
            }
            whole
        })?;
        let idleness = idleness(&whole.suite, whole.tests.iter());
        let idleness = idleness.filter(|_| is_complete && whole.broken_runner.is_none());
        whole.ok &=
            is_complete && idleness.is_none() && (whole.informational || has_run(&whole.tests));
        whole.tests.extend(idleness);
        Some(Self { shard: None, identity: None, ..whole })
    }

    /// The tests of the baseline that have no result in this run.
    pub fn vanished(&self) -> &[String] {
        self.baseline.as_ref().map_or(&[], |comparison| &comparison.vanished)
    }

    /// "3 passed, 2 failed (1 new, 1 pre-existing, 0 fixed)".
    pub fn summary(&self) -> String {
        let count = |status| self.tests.iter().filter(|test| test.status() == status).count();
        let if_any = |count: usize, word: &str| match count {
            0 => String::new(),
            _ => format!(", {count} {word}"),
        };
        let failed = self.tests.iter().filter(|test| test.is_unexpected_failure()).count();
        let known = self.tests.iter().filter(|test| test.known_failure.is_some()).count();
        let best = if self.caveat.is_some() { Status::Rehearsed } else { Status::Passed };
        let mut text = match &self.planned {
            Some(planned) => {
                let unbuilt = self.tests.iter().filter(|test| test.scope == Scope::Test).count();
                format!("{} built, {failed} failed", planned.len().saturating_sub(unbuilt))
            }
            None => format!("{} {}, {failed} failed", count(best), best.name()),
        };
        text += &(if_any(count(Status::Flaky), "flaky") + &if_any(known, "known to fail"));
        text += &if_any(count(Status::Skipped), "skipped");
        if let Some(Comparison { new, fixed, pre_existing, now_skipped, vanished }) = &self.baseline
        {
            let (new, old, fixed) = (new.len(), pre_existing.len(), fixed.len());
            let gone =
                if_any(now_skipped.len(), "now skipped") + &if_any(vanished.len(), "vanished");
            _ = write!(text, " ({new} new, {old} pre-existing, {fixed} fixed{gone})");
        }
        if count(Status::NotBuilt) > 0
            && !has_run(&self.tests)
            && self.planned.is_none()
            && (self.shard.is_none() || !self.ok)
        {
            text += "; no test could be built";
        }
        if let Some(Division { shard, .. }) = &self.shard {
            _ = write!(text, "; shard {} of {}", shard.index, shard.count);
        }
        if self.broken_runner.is_some() {
            text += "; stopped, since the runner is broken";
        }
        if self.informational {
            text += "; informational";
        }
        if let Some(caveat) = &self.caveat {
            _ = write!(text, "; on virtual GPUs ({}): {caveat}", self.virtual_gpus.join(", "));
        }
        text
    }

    pub fn junit(&self) -> String {
        let caveat = self.caveat.as_ref().map(|caveat| format!("{REHEARSAL_LEAD}{caveat})"));
        let suite = self.suite.clone() + &caveat.unwrap_or_default();
        // Otherwise a viewer would show the run as green.
        let runner = self
            .broken_runner
            .as_ref()
            .map(|cause| TestResult::of_whole("(the runner)", Verdict::new(Status::Failed, cause)));
        junit::write(&Vec::from_iter(
            self.tests.iter().chain(&runner).map(|test| test.case(&suite)),
        ))
    }

    /// Failures come first, then what else has changed since the baseline.
    pub fn markdown(&self) -> String {
        let mut text = format!("### {}: {}\n\n", markdown_text(&self.suite), self.summary());
        if let Some(cause) = &self.broken_runner {
            _ = writeln!(text, "The runner is broken: {}\n", markdown_text(cause));
        }
        text += "| Test | Result | Detail | Bundle |\n|---|---|---|---|\n";
        let row = |test: &&TestResult| {
            let remark = test.remark().map(|remark| format!(", {}", markdown_text(&remark)));
            let change = remark.unwrap_or_default();
            let bundle = test.bundle.as_ref().map(|place| format!("`{}`", show(place)));
            let (name, detail) =
                (markdown_text(&test.name), markdown_text(&test.verdict.explanation()));
            let (status, bundle) = (test.status().name(), bundle.unwrap_or_default());
            format!("| {name} | {status}{change} | {detail} | {bundle} |\n")
        };
        let mut tests: Vec<&TestResult> = self.tests.iter().collect();
        tests.sort_by_key(|test| {
            (
                !test.status().is_failure(),
                test.change.is_none(),
                test.change,
                test.status() != Status::Flaky,
            )
        });
        let (failed, others) =
            tests.split_at(tests.partition_point(|one| one.status().is_failure()));
        let vanished = self
            .vanished()
            .iter()
            .map(|name| format!("| {} | vanished |  |  |\n", markdown_text(name)));
        let mut rows = failed.iter().map(row).chain(vanished).chain(others.iter().map(row));
        text.extend(rows.by_ref().take(ROW_LIMIT));
        if let left @ 1.. = rows.count() {
            _ = writeln!(text, "\n{left} more rows are left out; junit.xml has every result.");
        }
        text
    }
}
