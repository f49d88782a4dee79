//! Running each job, and collecting the evidence of its failures.

use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashMap;

use super::context::{Context, test_name};
use super::ctest::CTestRun;
use super::evidence::{self, FailedTest};
use super::plan::{Build, Job, Work};
use super::rehearsal;
use crate::cmake::ctest::{CTest, Listed};
use crate::format::setting::Word;
use crate::report::verdict::{Status, TestResult, Verdict};
use crate::sys::process::{self, Invocation};
use crate::sys::progress::{Event, Phase};
use crate::sys::scratch::Scratch;
use crate::sys::{Result, grouped};

/// Kernels are compiled as a program starts, so a test that hung gets less time for its second run.
const HANG_LIMIT: Duration = Duration::from_secs(20);

struct Executor<'a> {
    context: &'a Context<'a>,
    results: Vec<TestResult>,
    /// How often each name has been used.
    names: HashMap<String, usize>,
}

pub fn run_all(context: &Context<'_>, jobs: Vec<Job>) -> Result<Vec<TestResult>> {
    let mut executor = Executor { context, results: Vec::new(), names: HashMap::default() };
    for Job { work, build } in jobs {
        match work {
            Work::Decided(result) => executor.add_unrun(result, &build),
            Work::Program { name, command, expect } => {
                executor.run_program(name, &command, expect.as_deref(), &build)?
            }
            Work::CTest { ctest, tests, part, label } => {
                executor.run_ctest(&ctest, &tests, part.as_ref(), label, &build)?
            }
        }
        process::check_interrupt()?;
    }
    Ok(executor.results)
}

impl Executor<'_> {
    /// A baseline tells tests apart by name, so a name that was used gets a number.
    fn unique(&mut self, name: String) -> String {
        match self.names.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} #{count}"),
        }
    }

    /// Adds a result. If it is a failure, `collect` writes its bundle.
    fn add(
        &mut self,
        mut result: TestResult,
        collect: impl FnOnce(&TestResult) -> Result<PathBuf>,
    ) {
        result.name = self.unique(result.name);
        if result.status().is_failure() && result.status() != Status::NoTests {
            // A bundle that cannot be written must not hide the failure that it is about.
            let warn = |error: &_| {
                let text = format!("no bundle for {}: {error}", result.name);
                (self.context.progress)(Event::Warning(&text))
            };
            result.bundle = collect(&result).inspect_err(warn).ok();
        }
        result.verdict.shorten();
        self.results.push(result);
    }

    /// A result that has no command to repeat but its build.
    fn add_unrun(&mut self, result: TestResult, build: &Build) {
        let context = self.context;
        self.add(result, |result| {
            context.announce(&result.name, Phase::CollectingEvidence, || {
                let scratch = Scratch::new(&context.output.build())?;
                let dump = &scratch.join("dump");
                let failed = FailedTest { result, build, command: None, again: None, dump };
                evidence::write(context, &failed)
            })
        });
    }

    fn run_program(
        &mut self,
        name: String,
        command: &Invocation,
        expect: Option<&str>,
        build: &Build,
    ) -> Result<()> {
        let context = self.context;
        let run = |dump: Option<&Path>, limit| run_once(context, command, expect, dump, limit);
        let (verdict, time) =
            context.announce(&name, Phase::Running, || run(None, context.limit))?;
        self.add(TestResult::new(name, verdict, time), |result| {
            context.announce(&result.name, Phase::CollectingEvidence, || {
                let scratch = Scratch::new(&context.output.build())?;
                let dump = &scratch.join("dump");
                let (again, _) = run(Some(dump), second_limit(context, result.status()))?;
                let (command, again) = (Some(command), Some(&again));
                evidence::write(context, &FailedTest { result, build, command, again, dump })
            })
        });
        Ok(())
    }

    fn run_ctest(
        &mut self,
        ctest: &CTest,
        tests: &[Listed],
        part: Option<&Word>,
        label: String,
        build: &Build,
    ) -> Result<()> {
        let context = self.context;
        let doing = Phase::Running;
        let run = CTestRun { context, ctest, part, limit: context.limit, dumps: None, doing };
        let mut ran = run.run(tests)?;
        // A fixture that --only leaves out has run all the same, and is reported if it failed.
        ran.tests.retain(|test| {
            test.verdict.status.is_failure() || context.is_wanted(&test_name(part, &test.name))
        });

        let scratch = Scratch::new(&context.output.build())?;
        let dumps = scratch.join("dumps");
        let second = CTestRun { dumps: Some(&dumps), doing: Phase::CollectingEvidence, ..run };
        let mut failed = Vec::new();
        let has_run = |status: Status| status.is_failure() && status != Status::NotBuilt;
        for test in ran.tests.iter().filter(|test| has_run(test.verdict.status)) {
            let listed = Listed { number: test.number, name: test.name.clone() };
            failed.push((second_limit(context, test.verdict.status), listed));
        }
        let mut second_verdicts = HashMap::default();
        for (limit, tests) in grouped(failed) {
            let again = CTestRun { limit, ..second }.run(&tests)?;
            second_verdicts.extend(again.tests.into_iter().map(|test| (test.number, test.verdict)));
        }

        let build = &evidence::without_empty_folder(build);
        for test in ran.tests {
            let (command, dump) =
                (ctest.alone(test.number), &second.dump(&test.name).unwrap_or_default());
            let (command, again) = (Some(&command), second_verdicts.get(&test.number));
            let result = TestResult::new(test_name(part, test.name), test.verdict, test.time);
            self.add(result, |result| {
                evidence::write(context, &FailedTest { result, build, command, again, dump })
            });
        }
        if let Some(verdict) = ran.whole {
            self.add_unrun(TestResult::of_whole(label, verdict), build);
        }
        Ok(())
    }
}

fn second_limit(context: &Context<'_>, status: Status) -> Duration {
    if status == Status::TimedOut { context.limit.min(HANG_LIMIT) } else { context.limit }
}

fn run_once(
    context: &Context<'_>,
    command: &Invocation,
    expect: Option<&str>,
    dump: Option<&Path>,
    limit: Duration,
) -> Result<(Verdict, Duration)> {
    let (changes, session) = context.begin_test(dump)?;
    let (finished, findings) = match context.harness.run(command, &changes, limit) {
        Ok(ran) => ran,
        Err(error) => {
            process::check_interrupt()?;
            let verdict = Verdict::new(Status::Failed, format!("it cannot be run: {error}"));
            return Ok((verdict, Duration::ZERO));
        }
    };
    let time = finished.time;
    let mut verdict = Verdict::of_program(finished, expect);
    if let Some(session) = session {
        rehearsal::judge(&mut verdict, &session.finish(dump)?);
    }
    verdict.add_findings(&findings);
    Ok((verdict, time))
}
