//! What came of a run: a result for each test, the verdict, JUnit and Markdown.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::bench::Bench;
use super::trial::Failure;
use crate::format::report::junit::{self, Case, Verdict};
use crate::format::report::{lossy, markdown_text};
use crate::model::rocm::GpuTarget;
use crate::sys::paths::show;
use crate::testing::baseline::{Baseline, Comparison};

/// How much of a test's output goes into JUnit, which CI systems limit in size.
const OUTPUT_LIMIT: usize = 32 * 1024;
/// A job summary may hold 1 MiB.
const ROW_LIMIT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Status {
    Passed,
    Failed,
    Crashed,
    TimedOut,
    NotBuilt,
    /// Stands for tests that should be there. Nothing excuses it.
    NoTests,
    Skipped,
}

impl From<Status> for &str {
    fn from(status: Status) -> Self {
        status.name()
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::NotBuilt => "not-built",
            Self::NoTests => "no-tests",
            Self::Skipped => "skipped",
        }
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Passed | Self::Skipped)
    }
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub name: String,
    pub status: Status,
    /// Why it did not pass.
    pub detail: String,
    pub seconds: f64,
    /// Relative to the output folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<PathBuf>,
    #[serde(skip)]
    pub output: String,
}

impl Outcome {
    pub(super) fn new(name: String, result: Result<String, Failure>, time: Duration) -> Self {
        let (status, detail, output) = match result {
            Ok(output) => (Status::Passed, String::new(), output),
            Err(Failure { status, cause, output }) => (status, cause, output),
        };
        Self {
            name,
            status,
            detail,
            seconds: time.as_millis() as f64 / 1000.0,
            bundle: None,
            output,
        }
    }

    /// Keeps a build's first error, or a test's last words: thousands may each print megabytes.
    pub(super) fn shorten(&mut self) {
        let text = &self.output;
        let error = ["error:", "CMake Error"].iter().filter_map(|word| text.find(word)).min();
        let start = match error.filter(|_| self.status == Status::NotBuilt) {
            Some(at) => text[..at].rfind('\n').map_or(0, |newline| newline + 1),
            None => text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_LIMIT)),
        };
        self.output = text[start..text.floor_char_boundary(start + OUTPUT_LIMIT)].into();
    }

    /// The name is also the class, as in CTest's reports, so one of those can be a baseline.
    fn case(&self) -> Case {
        let verdict = match self.status {
            Status::Passed => Verdict::Passed,
            Status::Skipped => Verdict::Skipped(self.detail.clone()),
            _ => Verdict::Failed(self.detail.clone()),
        };
        let (name, output) = (self.name.clone(), self.output.clone());
        Case { class: name.clone(), name, seconds: self.seconds, verdict, output }
    }
}

/// A suite that the baseline could not build either has no new failure, and has shown nothing.
fn has_run(tests: &[Outcome]) -> bool {
    tests
        .iter()
        .any(|test| !matches!(test.status, Status::NotBuilt | Status::NoTests | Status::Skipped))
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub suite: String,
    pub gpus: Vec<GpuTarget>,
    /// Whether the job may go on.
    pub ok: bool,
    pub informational: bool,
    #[serde(serialize_with = "lossy")]
    pub output: PathBuf,
    pub tests: Vec<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
}

impl Report {
    pub(super) fn new(bench: &Bench<'_>, mut tests: Vec<Outcome>) -> Self {
        let (suite, options) = (bench.suite, bench.options);
        if tests.iter().all(|test| test.status == Status::Skipped) {
            let cause =
                if tests.is_empty() { "no test matches --only" } else { "every test was skipped" };
            let failure =
                Failure { status: Status::NoTests, cause: cause.into(), output: String::new() };
            tests.push(Outcome::new(suite.name.clone(), Err(failure), Duration::ZERO));
        }
        let cases: Vec<Case> = tests.iter().map(Outcome::case).collect();
        let comparison = options.baseline.as_ref().unwrap_or(&Baseline::none()).compare(&cases);
        let is_whole = tests.iter().all(|test| test.status != Status::NoTests);
        let informational = options.informational || suite.file.informational;
        Self {
            suite: suite.name.clone(),
            gpus: bench.places.targets.clone(),
            ok: is_whole && (informational || (has_run(&tests) && comparison.new.is_empty())),
            informational,
            output: bench.output.named.clone(),
            baseline: options.baseline.is_some().then_some(comparison),
            tests,
        }
    }

    /// "new", "pre-existing" or "fixed", where there is a baseline.
    pub fn change(&self, test: &Outcome) -> Option<&'static str> {
        let Comparison { new, fixed, pre_existing } = self.baseline.as_ref()?;
        let lists = [("new", new), ("pre-existing", pre_existing), ("fixed", fixed)];
        lists.into_iter().find(|(_, names)| names.contains(&test.name)).map(|(word, _)| word)
    }

    /// "3 passed, 2 failed (1 new, 1 pre-existing, 0 fixed)".
    pub fn summary(&self) -> String {
        let count = |status| self.tests.iter().filter(|test| test.status == status).count();
        let (passed, skipped) = (count(Status::Passed), count(Status::Skipped));
        let mut text = format!("{passed} passed, {} failed", self.tests.len() - passed - skipped);
        if skipped > 0 {
            _ = write!(text, ", {skipped} skipped");
        }
        if let Some(Comparison { new, fixed, pre_existing }) = &self.baseline {
            _ = write!(
                text,
                " ({} new, {} pre-existing, {} fixed)",
                new.len(),
                pre_existing.len(),
                fixed.len()
            );
        }
        if count(Status::NotBuilt) > 0 && !has_run(&self.tests) {
            text += "; no test could be built";
        }
        if self.informational {
            text += "; informational";
        }
        text
    }

    pub fn junit(&self) -> String {
        junit::write(&self.suite, &self.tests.iter().map(Outcome::case).collect::<Vec<_>>())
    }

    /// Failures come first.
    pub fn markdown(&self) -> String {
        let mut text = format!("### {}: {}\n\n", markdown_text(&self.suite), self.summary());
        text += "| Test | Result | Detail | Bundle |\n|---|---|---|---|\n";
        let mut tests: Vec<_> = self.tests.iter().map(|test| (test, self.change(test))).collect();
        tests.sort_by_key(|(test, change)| (!test.status.is_failure(), change.is_none(), *change));
        for (test, change) in tests.iter().take(ROW_LIMIT) {
            let result = test.status.name().to_owned()
                + &change.map(|word| format!(", {word}")).unwrap_or_default();
            let bundle =
                test.bundle.as_ref().map(|place| format!("`{}`", show(place))).unwrap_or_default();
            _ = writeln!(
                text,
                "| {} | {result} | {} | {bundle} |",
                markdown_text(&test.name),
                markdown_text(&test.detail)
            );
        }
        if tests.len() > ROW_LIMIT {
            _ = writeln!(text, "\nThe other {} are in junit.xml.", tests.len() - ROW_LIMIT);
        }
        text
    }
}
