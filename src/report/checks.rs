//! What `build --check` comes to, for each component and as a whole.

use std::path::PathBuf;

use foldhash::HashSet;
use serde::Serialize;

use super::baseline::{Baseline, CHECK_LEAD, Comparison};
use super::verdict::{Status, TestResult, Verdict};
use crate::report::junit::{self, Case};
use crate::sys::Result;
use crate::sys::paths::show;

/// The tests of one component.
#[derive(Clone, Debug, Default)]
pub struct Tested {
    pub results: Vec<TestResult>,
    /// The evidence of the first target that had a failure.
    pub bundle: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    /// With the flaky ones, as CTest counts.
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub flaky: usize,
    /// On virtual GPUs, where no test passes.
    #[serde(skip_serializing_if = "is_zero")]
    pub rehearsed: usize,
    #[serde(flatten)]
    pub comparison: Comparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_tests: bool,
    pub tests: Vec<TestResult>,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Checks(pub Vec<Check>);

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Tests that could not be built are one failure.
fn or_failure(component: &str, tested: &Result<Tested>) -> Tested {
    tested.clone().unwrap_or_else(|error| {
        let verdict = Verdict::new(Status::NotBuilt, "its tests could not be built");
        let result = TestResult::of_whole("build", verdict.with_output(error.to_string()));
        Tested {
            results: vec![TestResult { class: Some(component.into()), ..result }],
            bundle: None,
        }
    })
}

impl Checks {
    pub fn new(components: &[(&str, &Result<Tested>)], baseline: &Baseline) -> Self {
        let all: Vec<_> =
            components.iter().map(|(name, tested)| (*name, or_failure(name, tested))).collect();
        let titles: HashSet<String> =
            all.iter().flat_map(|(_, tested)| &tested.results).map(TestResult::title).collect();
        let check = |(index, (name, tested)): (usize, (&str, Tested))| {
            let Tested { mut results, bundle } = tested;
            let own: HashSet<String> = results.iter().map(TestResult::title).collect();
            // CTest's and lit's reports name no component. What none has now is told with the first.
            let applies = |case: &Case| match case.suite.strip_prefix(CHECK_LEAD) {
                Some(component) => component == name,
                None => {
                    own.contains(&case.title()) || (index == 0 && !titles.contains(&case.title()))
                }
            };
            let mut comparison = baseline.compare(&mut results, applies);
            let having = |status| results.iter().filter(move |result| result.status() == status);
            let absent: Vec<String> = having(Status::NoTests).map(TestResult::title).collect();
            comparison.new.retain(|title| !absent.contains(title));
            let [passed, flaky, rehearsed, skipped] =
                [Status::Passed, Status::Flaky, Status::Rehearsed, Status::Skipped]
                    .map(|status| having(status).count());
            Check {
                name: name.into(),
                failed: results.len() - passed - flaky - rehearsed - skipped - absent.len(),
                bundle: bundle.map(show),
                no_tests: !absent.is_empty(),
                passed: passed + flaky,
                flaky,
                rehearsed,
                skipped,
                comparison,
                tests: results,
            }
        };
        Self(all.into_iter().enumerate().map(check).collect())
    }

    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|check| check.no_tests || !check.comparison.new.is_empty())
    }

    pub fn junit(&self) -> String {
        let cases = self.0.iter().flat_map(|check| {
            let suite = format!("{CHECK_LEAD}{}", check.name);
            check.tests.iter().map(move |result| result.case(&suite))
        });
        junit::write(&cases.collect::<Vec<_>>())
    }
}
