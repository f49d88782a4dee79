//! A component's own tests, run in its build folder, on its needs and under `run`'s watch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::Build;
use super::check_evidence::{self, Traces};
use super::step::{Runner, Step};
use crate::cmake::cmake_cache::CMakeCache;
use crate::cmake::ctest::{self, CTest, Interceptor, Listed, Reported, Transcript};
use crate::cmake::{diagnosis, lit};
use crate::model::environment::{Layout, variables};
use crate::model::host::Host;
use crate::report::Finding;
use crate::report::checks::Tested;
use crate::report::verdict::{Scope, Status, TestResult, Verdict};
use crate::runner::evidence::{self, Moment, Scene};
use crate::runner::run::Watch;
use crate::runner::suite::rehearsal;
use crate::runner::virtual_gpu::{Driver, Rehearsal, Session, VirtualGpu};
use crate::sys::environment::{self, Variables};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::{Blame, Error, Result, files};

/// CMake's name for the target that runs CTest, and the default.
const CTEST: &str = "test";
/// Listing tests can mean starting their programs.
const LISTING_LIMIT: Duration = Duration::from_secs(600);

/// What all check targets of one component share.
struct Checker<'a> {
    build: &'a Build<'a>,
    ctest: CTest,
    watch: Watch<'a>,
    /// The virtual GPUs.
    driver: Option<Driver>,
    /// The build's, and the search path for the libraries of its needs.
    variables: Variables,
}

/// A target that has run.
struct Ran {
    step: Step,
    /// The transcript of each `ctest`, and whether it exited 0.
    transcripts: Vec<(PathBuf, bool)>,
    lit: Vec<TestResult>,
    /// A command that is no test runner failed.
    is_broken: bool,
}

impl Build<'_> {
    /// Runs each check target of the recipe.
    pub fn check(&self, virtual_gpus: &[VirtualGpu]) -> Result<Tested> {
        let mut runner = self.ready_for_tests()?;
        let host = Host::new(None)?;
        let checker = Checker::new(self, &host, virtual_gpus)?;
        let named: Vec<&str> =
            self.project.cmake.check.iter().map(|target| target.0.as_str()).collect();
        let mut tested = Tested::default();
        for target in if named.is_empty() { vec![CTEST] } else { named } {
            self.announce(Phase::RunningTarget(target));
            let (traces, mut results) = checker.run(&mut runner, target)?;
            if let Some(traces) = traces.filter(|_| tested.bundle.is_none()) {
                let scene = || {
                    let Checker { watch, variables, .. } = &checker;
                    let gpus = evidence::gpus(&host, virtual_gpus);
                    Scene::new(&watch.tree.root, gpus, &watch.home, variables.clone())
                };
                tested.bundle = self.keep_check_evidence(scene, &results, &traces);
            }
            files::remove(&checker.recording())?;
            results.iter_mut().for_each(|result| result.verdict.shorten());
            tested.results.extend(results);
        }
        Ok(tested)
    }
}

impl<'a> Checker<'a> {
    fn new(build: &'a Build<'a>, host: &'a Host, gpus: &[VirtualGpu]) -> Result<Self> {
        let (commands, workspace) = (&build.commands, &build.commands.workspace);
        fs_err::create_dir_all(workspace.needs())?;
        let needs = Layout::open(&workspace.needs())?;
        let mut variables = commands.variables.clone();
        // A program that clang links as HIP has no RUNPATH while it is in the build folder.
        variables::add_libraries(&mut variables, &needs);
        let own = vec![workspace.root.clone()];
        let watch = Watch::new(needs, own, host, &environment::all(), Some(&build.store.root))?;

        let folder = workspace.root.join("check");
        files::remove(&folder)?;
        fs_err::create_dir_all(&folder)?;
        let ctest = CTest { program: ctest_of(build)?, build: workspace.build(), folder };
        let driver = (!gpus.is_empty()).then(|| Driver::new(gpus, &watch.home)).transpose()?;
        Ok(Self { build, ctest, watch, driver, variables })
    }

    fn recording(&self) -> PathBuf {
        self.ctest.folder.join("compiles")
    }

    /// The traces are `None` if there was nothing to run.
    fn run(
        &self,
        runner: &mut Runner<'_>,
        target: &str,
    ) -> Result<(Option<Traces>, Vec<TestResult>)> {
        let listed = self.list();
        if target == CTEST && listed.as_ref().is_ok_and(Vec::is_empty) {
            let detail =
                "CTest knows no tests of it; name its test targets in `check` under [cmake]";
            let verdict = Verdict::new(Status::NoTests, detail);
            return Ok((
                None,
                vec![TestResult::of_whole(self.build.recipe.name.as_str(), verdict)],
            ));
        }
        // Any other target may not use CTest at all.
        let listed = if target == CTEST { listed? } else { listed.unwrap_or_default() };
        // Each CTest test has a session of its own. All else that the target starts shares one.
        let (shared, mut sessions, mut tests) = (self.session()?, BTreeMap::new(), Vec::new());
        for test in &listed {
            if !sessions.contains_key(&test.name) {
                sessions.extend(self.session()?.map(|session| (&test.name, session)));
            }
            tests.push((test, variables_of(sessions.get(&test.name))));
        }
        let loads = self.watch.begin()?;
        let mut watched = loads.changes(&self.variables).applied_to(self.variables.clone());
        let mut ours = variables_of(shared.as_ref());
        ours.insert(variables::COMPILES.into(), self.recording().into());
        watched.extend([lit::passing_on(ours.keys())]);
        watched.extend(ours);
        let began = Moment::now();
        let ran = match target {
            CTEST => self.run_ctest(runner, &tests, watched)?,
            _ => self.run_target(runner, target, &tests, watched)?,
        };

        let (mut reported, mut unexplained) = (Vec::new(), None);
        for (log, has_passed) in &ran.transcripts {
            let tests = Transcript::read(log)?;
            if !has_passed && !tests.iter().any(|test| test.verdict.status.is_failure()) {
                unexplained = Some(log);
            }
            reported.extend(tests);
        }
        let mut findings = self.watch.findings_by_test(&loads)?;
        let mut results = ran.lit;
        if let Some(shared) = shared {
            rehearse(&mut reported, sessions)?;
            let unowned = Rehearsal::default();
            results.iter_mut().for_each(|result| rehearsal::judge(&mut result.verdict, &unowned));
            findings.entry(String::new()).or_default().extend(shared.finish(None)?.findings);
        }
        self.ctest.attribute(&mut reported, &mut findings);
        for result in &mut results {
            result.verdict.add_findings(&findings.remove(&result.title()).unwrap_or_default());
        }
        let of_ctest = reported.iter().map(|test| self.ctest.identity(test));
        let mut identities = Vec::from_iter(results.iter().map(TestResult::title).chain(of_ctest));
        results.extend(reported.into_iter().map(TestResult::from));

        let has_tests = !results.is_empty();
        let verdict = match unexplained.or(ran.is_broken.then_some(&ran.step.log)) {
            Some(log) => Verdict::new(Status::Failed, "the target failed as a whole")
                .with_output(diagnosis::first_error(log) + "\n"),
            None if !has_tests && !ran.transcripts.is_empty() => {
                Verdict::new(Status::NoTests, "its CTest ran no tests")
            }
            None if self.driver.is_some() => Verdict::new(Status::Rehearsed, ""),
            None => Verdict::new(Status::Passed, ""),
        };
        let findings: Vec<Finding> = findings.into_values().flatten().collect();
        results.extend(self.of_target(target, verdict, &findings, has_tests));
        // That of the target's own processes.
        identities.push(String::new());
        let each = results.iter_mut().zip(&identities);
        let actions = check_evidence::explain(each, &loads, &self.recording())?;
        Ok((Some(Traces { step: ran.step, began, actions }), results))
    }

    fn session(&self) -> Result<Option<Session<'_>>> {
        self.driver.as_ref().map(|driver| driver.session(&self.variables)).transpose()
    }

    /// A result for the target itself, unless its tests' results say all.
    fn of_target(
        &self,
        target: &str,
        mut verdict: Verdict,
        findings: &[Finding],
        has_tests: bool,
    ) -> Option<TestResult> {
        verdict.add_findings(findings);
        let has_failed = verdict.status.is_failure();
        (has_failed || !has_tests).then(|| TestResult {
            class: Some(self.build.recipe.name.to_string()),
            scope: if has_failed { Scope::Whole } else { Scope::Test },
            ..TestResult::of_whole(target, verdict)
        })
    }

    fn list(&self) -> Result<Vec<Listed>> {
        if !self.ctest.build.join(ctest::TEST_FILE).exists() {
            return Ok(Vec::new());
        }
        let listing = self.ctest.listing()?.variables(self.variables.clone());
        let text = listing.output(LISTING_LIMIT);
        ctest::parse_listing(&text.map_err(|error| error.blaming(Blame::Subject))?)
    }

    fn run_ctest(
        &self,
        runner: &mut Runner<'_>,
        tests: &[(&Listed, Variables)],
        watched: Variables,
    ) -> Result<Ran> {
        let jobs = runner.share.take_fair_part();
        let by_hand = Invocation::new(&self.ctest.program).folder(&self.ctest.build);
        let by_hand = by_hand.args(["-j", &jobs.to_string(), "--output-on-failure"]);
        let child = self.ctest.run(tests, jobs)?.variables(watched);
        let step = runner.run(CTEST, by_hand.variables(self.variables.clone()), child)?;
        let transcripts = vec![(step.log.clone(), step.is_success)];
        Ok(Ran { step, transcripts, lit: Vec::new(), is_broken: false })
    }

    fn run_target(
        &self,
        runner: &mut Runner<'_>,
        target: &str,
        tests: &[(&Listed, Variables)],
        mut watched: Variables,
    ) -> Result<Ran> {
        let by_hand = self.build.commands.build(target, runner.share.take_fair_part());
        let (interceptor, lit) =
            (Interceptor(&self.ctest), lit::Collector::new(&self.ctest.folder)?);
        lit.add_to(&mut watched);
        self.ctest.label(tests)?;
        let child = interceptor.wrap(by_hand.clone().args(["-k", "0"]).variables(watched))?;
        let by_hand = by_hand.variables(self.variables.clone());
        let (step, lit) = lit.during(|| runner.run(target, by_hand, child))?;
        Ok(Ran { is_broken: !step.is_success, step, transcripts: interceptor.transcripts()?, lit })
    }
}

fn variables_of(session: Option<&Session<'_>>) -> Variables {
    session.map(|session| session.changes().applied_to(Variables::new())).unwrap_or_default()
}

fn rehearse(tests: &mut [Reported], sessions: BTreeMap<&String, Session<'_>>) -> Result<()> {
    let (mut rehearsals, empty) = (BTreeMap::new(), Rehearsal::default());
    for (name, session) in sessions {
        rehearsals.insert(name, session.finish(None)?);
    }
    for test in tests {
        if test.lacks_fixture {
            test.verdict = rehearsal::without_fixture();
        }
        rehearsal::judge(&mut test.verdict, rehearsals.get(&test.name).unwrap_or(&empty));
    }
    Ok(())
}

/// The `ctest` that CMake chose for the project, by the path that its targets use.
fn ctest_of(build: &Build<'_>) -> Result<PathBuf> {
    let folder = build.commands.workspace.build();
    let cause = || files::naming(&folder.join("CMakeCache.txt"))(Error::new("it names no ctest"));
    CMakeCache::read(&folder)?.get("CMAKE_CTEST_COMMAND").map(PathBuf::from).ok_or_else(cause)
}
