//! Test results compared with an earlier run's: which failures are new.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::verdict::{Scope, SinceBaseline, Status, TestResult};
use crate::report::junit::{self, Case, Mark};
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

/// A component's JUnit suite is named by this and its own name.
pub(super) const CHECK_LEAD: &str = "stage build --check ";
/// Follows the name of a suite that ran on virtual GPUs.
pub const REHEARSAL_LEAD: &str = " (rehearsal: ";

/// The results of an earlier run. In an empty one, every failure is new.
#[derive(Default)]
pub struct Baseline {
    cases: Vec<Case>,
    /// Those that another runner has reported.
    foreign: HashSet<OwnedKey>,
}

/// Titles of tests.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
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

impl Comparison {
    /// Takes in that of another shard.
    pub fn add(&mut self, other: Self) {
        self.new.extend(other.new);
        self.fixed.extend(other.fixed);
        self.pre_existing.extend(other.pre_existing);
        self.now_skipped.extend(other.now_skipped);
        self.vanished.extend(other.vanished);
    }
}

/// A test's class and name.
type Key<'a> = (&'a str, &'a str);
pub type OwnedKey = (String, String);
/// What makes a test the same in two reports: its component, if it is a check, and its key.
type Identity = (Option<String>, OwnedKey);

fn owned_key(case: &Case) -> OwnedKey {
    (case.class.clone(), case.name.clone())
}

fn identity(case: &Case) -> Identity {
    (case.suite.strip_prefix(CHECK_LEAD).map(str::to_owned), owned_key(case))
}

/// The reports of one folder have no order, and may be of two suites with one name.
#[derive(Default)]
struct Agreement<'a>(HashMap<Identity, (&'a Path, bool)>);

impl<'a> Agreement<'a> {
    fn add(&mut self, report: &'a Path, cases: &[Case]) -> Result<()> {
        let mut own: HashMap<Identity, bool> = HashMap::default();
        let real = || cases.iter().filter(|case| !case.suite.contains(REHEARSAL_LEAD));
        for case in real() {
            *own.entry(identity(case)).or_default() |= matches!(case.mark, Mark::Failed(_));
        }
        for case in real().filter(|case| case.is_named_test) {
            let has_failed = own[&identity(case)];
            let (first, had_failed) = *self.0.entry(identity(case)).or_insert((report, has_failed));
            if had_failed != has_failed {
                let (first, second, test) = (show(first), show(report), case.title());
                let cause = format!("{first} and {second} disagree on whether {test} failed");
                return Err(Error::new(cause).help(
                    "give --baseline this suite's reports one by one; the last then counts",
                ));
            }
        }
        Ok(())
    }
}

/// The positions in a run of the tests that share a name, such as `unit` and `unit #2`, in that order.
struct Namesakes<'a>(HashMap<Key<'a>, Vec<usize>>);

impl<'a> Namesakes<'a> {
    /// A number counts only after a name that is among `known`; otherwise it is the test's own.
    fn of(tests: impl Iterator<Item = Key<'a>>, known: &HashSet<Key<'a>>) -> Self {
        let split = |(class, name): Key<'a>| {
            let (bare, number) = name.rsplit_once(" #")?;
            let key = (if class == name { bare } else { class }, bare);
            Some((number.parse::<usize>().ok()?, key)).filter(|_| known.contains(&key))
        };
        let mut numbered: Vec<_> =
            tests.map(|key| split(key).unwrap_or((1, key))).enumerate().collect();
        numbered.sort_by_key(|(_, (number, _))| *number);
        let mut groups: HashMap<Key<'a>, Vec<usize>> = HashMap::default();
        for (at, (_, key)) in numbered {
            groups.entry(key).or_default().push(at);
        }
        Self(groups)
    }
}

impl Baseline {
    /// Each of `places` is a report or a folder of them. Of a test in several places, the last counts.
    pub fn read(places: &[PathBuf]) -> Result<Self> {
        Self::gather(places, None)
    }

    /// Leaves out what stage wrote for another suite, unless that report alone is named.
    pub fn of_suite(places: &[PathBuf], suite: &str) -> Result<Self> {
        let is_one_file = matches!(places, [place] if !place.is_dir());
        Self::gather(places, Some(suite).filter(|_| !is_one_file))
    }

    fn gather(places: &[PathBuf], suite: Option<&str>) -> Result<Self> {
        let is_anothers = |case: &Case| {
            suite.is_some_and(|own| case.suite.split(REHEARSAL_LEAD).next() != Some(own))
        };
        let (mut all, mut foreign) = (Vec::new(), HashSet::default());
        for place in places {
            let mut reports = vec![place.clone()];
            if place.is_dir() {
                reports = files::list(place)?;
                reports.retain(|file| file.extension().is_some_and(|end| end == "xml"));
            }
            if reports.is_empty() {
                return Err(files::naming(place)(Error::new("the folder has no .xml report")));
            }
            let mut agreement = Agreement::default();
            for report in &reports {
                let text = files::read_edited_text(report, junit::SIZE_LIMIT)?;
                let cases = junit::parse(&text).map_err(files::naming(report))?;
                if !junit::is_ours(&text, &cases) {
                    foreign.extend(cases.iter().map(owned_key));
                } else if cases.iter().all(is_anothers) {
                    continue;
                }
                agreement.add(report, &cases)?;
                let newer: HashSet<_> = cases.iter().map(identity).collect();
                all.retain(|case| !newer.contains(&identity(case)));
                all.extend(cases.into_iter().map(|case| Case { output: String::new(), ..case }));
            }
        }
        Ok(Self { cases: all, foreign })
    }

    /// With our names for the tests of another runner's report, unless it has those already.
    pub fn renamed(&self, aliases: &HashMap<OwnedKey, OwnedKey>) -> Self {
        let known: HashSet<OwnedKey> = self.cases.iter().map(owned_key).collect();
        let mut cases = self.cases.clone();
        for case in cases.iter_mut().filter(|case| self.foreign.contains(&owned_key(case))) {
            if let Some(own) = aliases.get(&owned_key(case)).filter(|own| !known.contains(*own)) {
                (case.class, case.name) = own.clone();
            }
        }
        Self { cases, foreign: HashSet::default() }
    }

    /// The seconds that each test took, by its class and name.
    pub fn times(&self) -> HashMap<Key<'_>, f64> {
        self.cases.iter().map(|case| ((&*case.class, &*case.name), case.seconds)).collect()
    }

    /// Sets the `change` of each result. `applies` picks the baseline's cases that this run covers.
    pub fn compare(
        &self,
        results: &mut [TestResult],
        applies: impl Fn(&Case) -> bool,
    ) -> Comparison {
        let earlier: Vec<&Case> = self.cases.iter().filter(|case| applies(case)).collect();
        let keys: HashSet<Key<'_>> =
            earlier.iter().map(|case| (&*case.class, &*case.name)).collect();
        let before = Namesakes::of(earlier.iter().map(|case| (&*case.class, &*case.name)), &keys);
        let now = Namesakes::of(results.iter().map(TestResult::key), &keys);

        // Namesakes are told apart only by their order, and that only while none has come or gone.
        let mut counterparts: Vec<Vec<&Case>> = vec![Vec::new(); results.len()];
        let mut gone = Vec::new();
        for (key, old) in &before.0 {
            let new = now.0.get(key).map_or(&[][..], Vec::as_slice);
            for (place, at) in new.iter().enumerate() {
                let same = if old.len() == new.len() { &old[place..=place] } else { old };
                counterparts[*at] = same.iter().map(|at| earlier[*at]).collect();
            }
            gone.extend(old.iter().skip(new.len()));
        }
        gone.sort();
        let gone = gone.into_iter().map(|at: usize| earlier[at]).filter(|case| case.is_named_test);
        let vanished = gone.map(Case::title).collect();
        let mut comparison = Comparison { vanished, ..Comparison::default() };

        for (result, was) in results.iter_mut().zip(counterparts) {
            let had_failed =
                !was.is_empty() && was.iter().all(|case| matches!(case.mark, Mark::Failed(_)));
            let kind = result.verdict.failure_kind();
            let is_same_kind = was.iter().all(|case| case.kind.is_none() || case.kind == kind);
            let had_run = was.iter().any(|case| !matches!(case.mark, Mark::Skipped(_)));
            let can_be_excused = match result.scope {
                Scope::Test => true,
                Scope::Build => comparison.vanished.is_empty(),
                Scope::Whole => false,
            };
            let (change, list) = match (result.status(), had_failed) {
                (Status::Passed, true) => (SinceBaseline::Fixed, &mut comparison.fixed),
                (Status::Skipped, _) if had_run => {
                    (SinceBaseline::NowSkipped, &mut comparison.now_skipped)
                }
                _ if !result.is_unexpected_failure() => continue,
                (_, true) if can_be_excused && is_same_kind => {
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
        Baseline::read(&[file.path().into()]).unwrap().compare(now, |_| true)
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
    fn no_test_takes_the_excuse_of_its_namesake() {
        let run = |tests: &[(&str, Status)]| -> Vec<TestResult> {
            tests.iter().map(|(name, status)| result(name, *status, Scope::Test)).collect()
        };
        let (pass, fail) = (Status::Passed, Status::Failed);
        // As CTest reports them, and as stage does.
        for second in ["unit", "unit #2"] {
            let before = run(&[("unit", pass), (second, fail)]);
            let same = compare(&before, &mut run(&[("unit", pass), ("unit #2", fail)]));
            assert_eq!(
                same,
                Comparison { pre_existing: vec!["unit #2".into()], ..Default::default() }
            );
            let swapped = compare(&before, &mut run(&[("unit", fail), ("unit #2", pass)]));
            assert_eq!((swapped.new, swapped.fixed), (vec!["unit".into()], vec!["unit #2".into()]));
        }
        let before = run(&[("unit", fail), ("unit #2", pass)]);
        assert_eq!(compare(&before, &mut run(&[("unit", fail)])).new, ["unit"]);
        let before = run(&[("case #1", fail), ("case #2", pass)]);
        assert_eq!(compare(&before, &mut run(&[("case #1", fail)])).pre_existing, ["case #1"]);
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
