//! A component's own tests, run in its build folder.

use std::path::PathBuf;

use super::Build;
use super::step::{Runner, Step};
use crate::format::report::junit::{self, Case, Verdict};
use crate::sys::progress::Phase;
use crate::sys::{Result, files, paths};
use crate::testing::diagnosis;

/// CMake's name for the target that runs CTest, and the default.
const CTEST: &str = "test";

impl Build<'_> {
    /// A result for each test, and the bundle of the first target that had a failure.
    pub fn check(&self) -> Result<(Vec<Case>, Option<PathBuf>)> {
        let mut runner = self.configured()?;
        self.compile(&mut runner)?;
        let named: Vec<&str> =
            self.project.cmake.check.iter().map(|target| target.0.as_str()).collect();
        let (mut all, mut bundle) = (Vec::new(), None);
        for target in if named.is_empty() { vec![CTEST] } else { named } {
            self.announce(Phase::RunningTarget(target));
            let (step, cases) = self.run_tests(&mut runner, target)?;
            let failed: Vec<String> =
                cases.iter().filter(|case| case.has_failed()).map(Case::title).collect();
            if bundle.is_none() && !failed.is_empty() {
                bundle =
                    self.keep_evidence(&step, &format!("{target} failed\n{}", failed.join("\n")));
            }
            all.extend(cases);
        }
        Ok((all, bundle))
    }

    fn run_tests(&self, runner: &mut Runner<'_>, target: &str) -> Result<(Step, Vec<Case>)> {
        let report = self.commands.workspace.logs().join("results.xml");
        files::remove(&report)?;
        let step = if target == CTEST {
            let beside = self.commands.cmake.with_file_name("ctest");
            let ctest =
                self.commands.in_build(if beside.exists() { beside } else { "ctest".into() });
            let jobs = runner.share.take_fair_part().to_string();
            let ctest = ctest
                .args(["-j", &jobs, "--output-on-failure", "--no-tests=error", "--output-junit"])
                .arg(&report);
            runner.run(target, ctest.clone(), ctest)?
        } else {
            let mut commands = self.commands.clone();
            let own = commands.variables.entry("LIT_OPTS".into()).or_default();
            own.push(format!(" --xunit-xml-output={}", paths::quote(&report)));
            runner.build_target(&commands, target, target)?
        };
        let reported = files::optional(junit::read(&report))?;
        let was_empty = reported.as_ref().is_some_and(Vec::is_empty);
        let mut cases = reported.unwrap_or_default();
        // A target that is not lit, or that failed before its tests began, is one test.
        if cases.is_empty() || (!step.is_success && !cases.iter().any(Case::has_failed)) {
            let (verdict, output) = match (step.is_success, was_empty) {
                (_, true) => (Verdict::Failed("it has no tests".into()), String::new()),
                (true, _) => (Verdict::Passed, String::new()),
                (false, _) => {
                    (Verdict::Failed("the target failed".into()), diagnosis::first_error(&step.log))
                }
            };
            cases.push(Case {
                class: self.recipe.name.to_string(),
                name: target.into(),
                verdict,
                output,
                seconds: 0.0,
            });
        }
        Ok((step, cases))
    }
}
