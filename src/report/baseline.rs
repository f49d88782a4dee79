//! Test results compared with an earlier run's: which failures are new.

use std::path::Path;

use foldhash::HashSet;
use serde::Serialize;

use super::verdict::{Scope, SinceBaseline, Status, TestResult};
use crate::report::junit::{self, Case, Mark};
use crate::sys::Result;

/// The results of an earlier run. In an empty one, every failure is new.
#[derive(Default)]
pub struct Baseline(Vec<Case>);

/// Titles of tests.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Comparison {
    pub new: Vec<String>,
    pub fixed: Vec<String>,
    pub pre_existing: Vec<String>,
    /// They ran in the baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub now_skipped: Vec<String>,
    /// The baseline has them, and this run has no result for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vanished: Vec<String>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let mut cases = junit::read(path)?;
        cases.iter_mut().for_each(|case| case.output = String::new());
        Ok(Self(cases))
    }

    /// Sets the `change` of each result. `applies` picks the baseline's cases that this run covers.
    pub fn compare(
        &self,
        results: &mut [TestResult],
        applies: impl Fn(&Case) -> bool,
    ) -> Comparison {
        let earlier: Vec<&Case> = self.0.iter().filter(|case| applies(case)).collect();
        let those = |is_wanted: fn(&Mark) -> bool| -> HashSet<(&str, &str)> {
            let wanted = earlier.iter().filter(|case| is_wanted(&case.mark));
            wanted.map(|case| (&*case.class, &*case.name)).collect()
        };
        let failed = those(|mark| matches!(mark, Mark::Failed(_)));
        let ran = those(|mark| !matches!(mark, Mark::Skipped(_)));

        let present: HashSet<_> = results.iter().map(|one| (one.class(), &*one.name)).collect();
        let is_gone = |case: &&&Case| {
            case.is_named_test && !present.contains(&(case.class.as_str(), case.name.as_str()))
        };
        let vanished = earlier.iter().filter(is_gone).map(|case| case.title()).collect();
        let mut comparison = Comparison { vanished, ..Comparison::default() };

        for result in results {
            let key = (result.class(), result.name.as_str());
            let can_be_excused = match result.scope {
                Scope::Test => true,
                Scope::Build => comparison.vanished.is_empty(),
                Scope::Whole => false,
            };
            let (change, list) = match (result.status(), failed.contains(&key)) {
                (Status::Passed, true) => (SinceBaseline::Fixed, &mut comparison.fixed),
                (Status::Skipped, _) if ran.contains(&key) => {
                    (SinceBaseline::NowSkipped, &mut comparison.now_skipped)
                }
                (status, _) if !status.is_failure() => continue,
                (_, true) if can_be_excused => {
                    (SinceBaseline::PreExisting, &mut comparison.pre_existing)
                }
                _ => (SinceBaseline::New, &mut comparison.new),
            };
            list.push(result.title());
            result.change = Some(change);
        }
        comparison
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::report::verdict::Verdict;

    fn result(name: &str, status: Status, scope: Scope) -> TestResult {
        TestResult { scope, ..TestResult::new(name, Verdict::new(status, ""), Duration::ZERO) }
    }

    /// Through a report, as a baseline really comes.
    fn compare(before: &[TestResult], now: &mut [TestResult]) -> Comparison {
        let cases: Vec<Case> = before.iter().map(|one| one.case("s")).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, junit::write(&cases)).unwrap();
        Baseline::read(file.path()).unwrap().compare(now, |_| true)
    }

    #[test]
    fn a_failed_build_is_excused_only_while_it_hides_no_test() {
        let build = result("p (build)", Status::NotBuilt, Scope::Build);
        let before = [build.clone(), result("a", Status::Passed, Scope::Test)];
        assert_eq!(compare(&before, &mut before.clone()).pre_existing, ["p (build)"]);
        let without = compare(&before, &mut [build]);
        assert_eq!((without.new, without.vanished), (vec!["p (build)".into()], vec!["a".into()]));
    }

    #[test]
    fn every_difference_between_two_random_runs_is_in_exactly_one_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let states = [None, Some(Status::Passed), Some(Status::Crashed), Some(Status::Skipped)];
        for _ in 0..200 {
            let (mut before, mut now, mut expected) = (vec![], vec![], Comparison::default());
            for name in (0..random.u8(..12)).map(|number| format!("<t {number}&\">")) {
                let [old, new] = [(); 2].map(|()| states[random.usize(..states.len())]);
                let is_whole = random.u8(..5) == 0
                    && [old, new].iter().flatten().all(|status| status.is_failure());
                let scope = if is_whole { Scope::Whole } else { Scope::Test };
                before.extend(old.map(|status| result(&name, status, scope)));
                now.extend(new.map(|status| result(&name, status, scope)));
                let list = match (old, new) {
                    (Some(_), None) if !is_whole => &mut expected.vanished,
                    (Some(Status::Crashed), Some(Status::Crashed)) if !is_whole => {
                        &mut expected.pre_existing
                    }
                    (_, Some(Status::Crashed)) => &mut expected.new,
                    (Some(Status::Crashed), Some(Status::Passed)) => &mut expected.fixed,
                    (Some(Status::Passed | Status::Crashed), Some(Status::Skipped)) => {
                        &mut expected.now_skipped
                    }
                    _ => continue,
                };
                list.push(name);
            }
            assert_eq!(compare(&before, &mut now), expected);
        }
    }
}
