//! `stage build --check`: its flags and its report.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Serialize;

use crate::build::pipeline::Checked;
use crate::format::report::junit::{self, Case, Verdict};
use crate::sys::paths::show;
use crate::sys::{Result, files};
use crate::testing::baseline::{Baseline, Comparison};

#[derive(clap::Args)]
pub struct CheckFlags {
    /// Then run this component's own tests in its build folder
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub check: Vec<String>,
    /// The JUnit report of an earlier run; only new failures then fail
    #[arg(long, value_name = "JUNIT", requires = "check")]
    baseline: Option<PathBuf>,
    /// Write the results of --check as JUnit
    #[arg(long, value_name = "FILE", requires = "check")]
    junit: Option<PathBuf>,
}

impl CheckFlags {
    pub fn baseline(&self) -> Result<Baseline> {
        self.baseline.as_deref().map_or(Ok(Baseline::none()), Baseline::read)
    }

    pub fn write_junit(&self, checks: &[Checked]) -> Result<()> {
        let Some(file) = self.junit.as_ref().filter(|_| !checks.is_empty()) else { return Ok(()) };
        let cases: Vec<Case> = checks.iter().flat_map(cases).collect();
        files::replace(
            &std::path::absolute(file)?,
            junit::write("stage build --check", &cases).as_bytes(),
            0o644,
        )
    }
}

/// Tests that could not be built are one failure.
fn cases(checked: &Checked) -> Vec<Case> {
    match &checked.result {
        Ok((cases, _)) => cases.clone(),
        Err(failure) => vec![Case {
            class: checked.name.to_string(),
            name: "build".into(),
            verdict: Verdict::Failed("its tests could not be built".into()),
            output: failure.to_string(),
            seconds: 0.0,
        }],
    }
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Summary(Vec<Row>);

#[derive(Serialize)]
struct Row {
    name: String,
    passed: usize,
    failed: usize,
    skipped: usize,
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<String>,
    #[serde(skip)]
    has_run: bool,
}

impl Summary {
    pub fn new(checks: &[Checked], baseline: &Baseline) -> Self {
        let row = |checked: &Checked| {
            let cases = cases(checked);
            let passed = cases.iter().filter(|case| case.verdict == Verdict::Passed).count();
            let failed = cases.iter().filter(|case| case.has_failed()).count();
            Row {
                name: checked.name.to_string(),
                passed,
                failed,
                skipped: cases.len() - passed - failed,
                comparison: baseline.compare(&cases),
                bundle: checked
                    .result
                    .as_ref()
                    .ok()
                    .and_then(|(_, bundle)| bundle.as_ref())
                    .map(show),
                has_run: checked.result.is_ok(),
            }
        };
        Self(checks.iter().map(row).collect())
    }

    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|row| !row.has_run || !row.comparison.new.is_empty())
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for Row { name, passed, failed, skipped, comparison, bundle, .. } in &self.0 {
            _ = writeln!(text, "check {name}: {passed} passed, {failed} failed, {skipped} skipped");
            for (label, tests) in [
                ("new failure", &comparison.new),
                ("pre-existing", &comparison.pre_existing),
                ("fixed", &comparison.fixed),
            ] {
                tests.iter().for_each(|test| _ = writeln!(text, "  {label}: {}", show(test)));
            }
            bundle
                .iter()
                .for_each(|folder| _ = writeln!(text, "  logs, evidence and repro.sh: {folder}"));
        }
        text
    }
}
