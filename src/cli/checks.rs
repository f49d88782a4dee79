//! `stage build --check`: its flags and its report.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;

use crate::build::pipeline::Checked;
use crate::report::baseline::Baseline;
use crate::report::checks::{Check, Checks};
use crate::report::verdict::{Scope, SinceBaseline, Status, TestResult};
use crate::runner::virtual_gpu::{NOT_EXECUTED, VirtualGpu};
use crate::sys::paths::show;
use crate::sys::{Result, files};

/// How many failures of one component are shown with their output.
const EXCERPTS: usize = 10;

#[derive(clap::Args)]
pub struct CheckFlags {
    /// Then run this component's own tests in its build folder
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub check: Vec<String>,
    /// A JUnit report of an earlier run, or a folder of them; only new failures then fail
    #[arg(long, value_name = "JUNIT", requires = "check")]
    baseline: Vec<PathBuf>,
    /// Write the results of --check as JUnit
    #[arg(long, value_name = "FILE", requires = "check")]
    junit: Option<PathBuf>,
    /// Rehearse the checks on these virtual GPUs, which load code and execute no kernel
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',', requires = "check")]
    pub virtual_gpu: Vec<VirtualGpu>,
}

impl CheckFlags {
    pub fn baseline(&self) -> Result<Option<Baseline>> {
        (!self.baseline.is_empty()).then(|| Baseline::read(&self.baseline)).transpose()
    }

    pub fn write_junit(&self, checks: &[Checked]) -> Result<()> {
        let Some(file) = self.junit.as_ref().filter(|_| !checks.is_empty()) else { return Ok(()) };
        let report = Summary::new(checks, &None).checks.junit();
        files::replace(&std::path::absolute(file)?, report.as_bytes(), 0o644)
    }
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Summary {
    checks: Checks,
    #[serde(skip)]
    has_baseline: bool,
}

impl Summary {
    pub fn new(checks: &[Checked], baseline: &Option<Baseline>) -> Self {
        let components: Vec<_> =
            checks.iter().map(|one| (one.name.as_str(), &one.result)).collect();
        let checks = Checks::new(&components, baseline.as_ref().unwrap_or(&Baseline::default()));
        Self { checks, has_baseline: baseline.is_some() }
    }

    pub fn has_failed(&self) -> bool {
        self.checks.has_failed()
    }

    pub fn text(&self) -> String {
        self.checks.0.iter().map(|check| self.check_text(check)).collect()
    }

    fn check_text(&self, check: &Check) -> String {
        let Check { name, passed, failed, skipped, rehearsed, comparison, .. } = check;
        let mut text =
            format!("check {name}: {passed} passed, {failed} failed, {skipped} skipped\n");
        if *rehearsed > 0 {
            _ = writeln!(text, "  {rehearsed} rehearsed on virtual GPUs: {NOT_EXECUTED}");
        }
        for test in check.tests.iter().filter(|test| test.status() == Status::Flaky) {
            _ = writeln!(text, "  flaky: {}: {}", show(test.title()), test.verdict.detail);
        }
        let failures = check.tests.iter().filter(|test| test.change == Some(SinceBaseline::New));
        for (index, test) in failures.enumerate() {
            _ = writeln!(text, "  {}", self.failure_line(test));
            // A build that failed has been reported as an error.
            let is_told = test.scope == Scope::Whole && test.status() == Status::NotBuilt;
            if index < EXCERPTS && !is_told {
                test.verdict.excerpt().iter().for_each(|line| _ = writeln!(text, "    | {line}"));
            }
        }
        for (label, tests) in [
            ("pre-existing", &comparison.pre_existing),
            ("fixed", &comparison.fixed),
            ("now skipped", &comparison.now_skipped),
            ("vanished", &comparison.vanished),
        ] {
            tests.iter().for_each(|test| _ = writeln!(text, "  {label}: {}", show(test)));
        }
        if let Some(folder) = &check.bundle {
            _ = writeln!(text, "  logs, evidence and repro.sh: {folder}");
        }
        text
    }

    fn failure_line(&self, test: &TestResult) -> String {
        let (label, remark) = match (test.status(), self.has_baseline, test.scope) {
            (Status::NoTests, ..) => ("no tests", ""),
            (_, false, _) => ("failed", ""),
            (_, true, Scope::Test) => ("new failure", ""),
            (_, true, _) => ("failed", "; a baseline excuses only named tests"),
        };
        let detail = test.verdict.explanation();
        let colon = if detail.is_empty() { "" } else { ": " };
        format!("{label}: {}{colon}{detail}{remark}", show(test.title()))
    }
}
