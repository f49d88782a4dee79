//! What is left to run once a suite has been built.

use std::path::PathBuf;

use crate::cmake::ctest::{CTest, Listed};
use crate::format::setting::Word;
use crate::report::Finding;
use crate::report::verdict::{Status, TestResult, Verdict};
use crate::sys::process::Invocation;

pub struct Job {
    pub work: Work,
    pub build: Build,
}

pub enum Work {
    Program {
        name: String,
        command: Invocation,
        expect: Option<String>,
    },
    CTest {
        ctest: CTest,
        tests: Vec<Listed>,
        /// Goes in front of the tests' names.
        part: Option<Word>,
        /// The name of a failure that is no single test's.
        label: String,
    },
    /// A failure that leaves nothing to run.
    Decided(TestResult),
}

/// How a job's programs were made, for the bundle of a failure.
#[derive(Clone, Default)]
pub struct Build {
    pub steps: Vec<Invocation>,
    /// Builds them again, and leaves the compiler's intermediate files in `folder`.
    pub with_temporaries: Option<Invocation>,
    pub folder: Option<PathBuf>,
}

impl Job {
    /// In place of a whole suite that could not run, and so was not compiled.
    pub fn not_built(name: String, cause: &Finding) -> Self {
        let verdict = Verdict::new(Status::NotBuilt, cause.headline());
        let result =
            TestResult::of_whole(name, verdict.with_output(format!("help: {}\n", cause.help)));
        Self { work: Work::Decided(result), build: Build::default() }
    }

    /// The failure of a pattern or project that yields no tests.
    pub fn no_tests(name: String, cause: String) -> Self {
        let result = TestResult::of_whole(name, Verdict::new(Status::NoTests, cause));
        Self { work: Work::Decided(result), build: Build::default() }
    }
}
