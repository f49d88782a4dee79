//! What came of a run: a result for each test, whether the job may go on, JUnit and Markdown.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;

use super::context::Context;
use crate::model::rocm::GpuTarget;
use crate::report::baseline::{Baseline, Comparison};
use crate::report::verdict::{Status, TestResult, Verdict};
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

#[derive(Debug, Serialize)]
pub struct Report {
    pub suite: String,
    pub gpus: Vec<GpuTarget>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub virtual_gpus: Vec<String>,
    /// On virtual GPUs: that kernels were not executed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<&'static str>,
    /// Whether the job may go on.
    pub ok: bool,
    pub informational: bool,
    #[serde(serialize_with = "lossy")]
    pub output: PathBuf,
    pub tests: Vec<TestResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

impl Report {
    pub(super) fn new(context: &Context<'_>, mut tests: Vec<TestResult>) -> Self {
        let (suite, options) = (context.suite, context.options);
        // A request that the virtual GPU does not know is no fault of the suite's.
        if tests.iter().all(|test| test.status() == Status::Skipped) && !has_run(&tests) {
            let cause =
                if tests.is_empty() { "no test matches --only" } else { "every test was skipped" };
            tests.push(TestResult::of_whole(&suite.name, Verdict::new(Status::NoTests, cause)));
        }
        let names: foldhash::HashSet<String> = tests.iter().map(|test| test.name.clone()).collect();
        let applies =
            |case: &junit::Case| context.is_wanted(&case.name) || names.contains(&case.name);
        let compare = |baseline: &Baseline| baseline.compare(&mut tests, applies);
        let baseline = options.baseline.as_ref().map(compare);
        let has_new_failure = match &baseline {
            Some(comparison) => !comparison.new.is_empty(),
            None => tests.iter().any(|test| test.status().is_failure()),
        };
        let is_complete = tests.iter().all(|test| test.status() != Status::NoTests);
        let informational = options.informational || suite.file.informational;
        Self {
            suite: suite.name.clone(),
            gpus: context.places.targets.clone(),
            virtual_gpus: options.virtual_gpus.iter().map(ToString::to_string).collect(),
            caveat: context.driver.is_some().then_some(NOT_EXECUTED),
            ok: is_complete && (informational || (has_run(&tests) && !has_new_failure)),
            informational,
            output: context.output.named.clone(),
            baseline,
            tests,
        }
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
        let failed = self.tests.iter().filter(|test| test.status().is_failure()).count();
        let best = if self.caveat.is_some() { Status::Rehearsed } else { Status::Passed };
        let mut text = format!("{} {}, {failed} failed", count(best), best.name());
        text += &if_any(count(Status::Skipped), "skipped");
        if let Some(Comparison { new, fixed, pre_existing, now_skipped, vanished }) = &self.baseline
        {
            let (new, old, fixed) = (new.len(), pre_existing.len(), fixed.len());
            let gone =
                if_any(now_skipped.len(), "now skipped") + &if_any(vanished.len(), "vanished");
            _ = write!(text, " ({new} new, {old} pre-existing, {fixed} fixed{gone})");
        }
        if count(Status::NotBuilt) > 0 && !has_run(&self.tests) {
            text += "; no test could be built";
        }
        if self.informational {
            text += "; informational";
        }
        if let Some(caveat) = self.caveat {
            _ = write!(text, "; on virtual GPUs ({}): {caveat}", self.virtual_gpus.join(", "));
        }
        text
    }

    pub fn junit(&self) -> String {
        let caveat = self.caveat.map(|caveat| format!(" (rehearsal: {caveat})"));
        let suite = self.suite.clone() + &caveat.unwrap_or_default();
        junit::write(&Vec::from_iter(self.tests.iter().map(|test| test.case(&suite))))
    }

    /// Failures come first, then what else has changed since the baseline.
    pub fn markdown(&self) -> String {
        let mut text = format!("### {}: {}\n\n", markdown_text(&self.suite), self.summary());
        text += "| Test | Result | Detail | Bundle |\n|---|---|---|---|\n";
        let row = |test: &&TestResult| {
            let change =
                test.change.map(|change| format!(", {}", change.name())).unwrap_or_default();
            let bundle = test.bundle.as_ref().map(|place| format!("`{}`", show(place)));
            let (name, detail) = (markdown_text(&test.name), markdown_text(&test.verdict.detail));
            let (status, bundle) = (test.status().name(), bundle.unwrap_or_default());
            format!("| {name} | {status}{change} | {detail} | {bundle} |\n")
        };
        let mut tests: Vec<&TestResult> = self.tests.iter().collect();
        tests.sort_by_key(|test| (!test.status().is_failure(), test.change.is_none(), test.change));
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
