//! How a test ended, whichever tool ran it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::report::junit::{Case, FailureKind, Mark};
use crate::report::stacks::ProcessStacks;
use crate::report::{self, Finding, Palette, RuleId, Severity, cause};
use crate::sys::log;
use crate::sys::paths::show;
use crate::sys::process::{Ending, Finished};

/// How much of a test's output goes into JUnit, which CI systems limit in size.
const OUTPUT_LIMIT: usize = 32 * 1024;
const EXCERPT_LINES: usize = 10;
const EXCERPT_WIDTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    /// It failed, and passed when it was run again.
    Flaky,
    /// Its GPU code loaded on a virtual GPU, which executes no kernel.
    Rehearsed,
    Failed,
    Crashed,
    TimedOut,
    NotBuilt,
    /// A pattern or project yields no tests. Nothing excuses it.
    NoTests,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Flaky => "flaky",
            Self::Rehearsed => "rehearsed",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::NotBuilt => "not-built",
            Self::NoTests => "no-tests",
            Self::Skipped => "skipped",
        }
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Passed | Self::Flaky | Self::Rehearsed | Self::Skipped)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    /// Why it did not pass, or a warning about a test that did.
    pub detail: String,
    /// Of a failure, the line that names its cause, where `detail` does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Of a failure: its processes that crashed, then those that ran out of time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<ProcessStacks>,
    #[serde(skip)]
    pub output: String,
    /// On a virtual GPU: the kernels that reached a queue, and the request that it was skipped for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_request: Option<String>,
    /// On a virtual GPU: how the test itself ended, if that would be a failure on a real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_failure: Option<Status>,
    /// It failed because it used the host's ROCm.
    #[serde(skip)]
    pub has_leaked: bool,
}

impl Verdict {
    pub fn new(status: Status, detail: impl Into<String>) -> Self {
        let (detail, output) = (detail.into(), String::new());
        Self {
            status,
            detail,
            cause: None,
            stacks: Vec::new(),
            output,
            kernels: Vec::new(),
            unknown_request: None,
            own_failure: None,
            has_leaked: false,
        }
    }

    /// This failure, once the test has passed in a later attempt.
    pub fn flaky(self) -> Self {
        let detail = format!("it passed when run again; before that: {}", self.detail);
        Self { status: Status::Flaky, detail, ..self }
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        Some(match self.status {
            Status::Failed if self.has_leaked => FailureKind::HostRocm,
            Status::Failed | Status::NoTests => FailureKind::Failed,
            Status::Crashed => FailureKind::Crashed,
            Status::TimedOut => FailureKind::TimedOut,
            Status::NotBuilt => FailureKind::NotBuilt,
            Status::Passed | Status::Flaky | Status::Rehearsed | Status::Skipped => return None,
        })
    }

    pub fn with_output(self, output: impl Into<String>) -> Self {
        Self { output: output.into(), ..self }
    }

    /// Of a program that is a test by itself. `unprinted` is a text that it had to print, and did not.
    pub fn of_program(finished: Finished, unprinted: Option<&str>) -> Self {
        let Finished { ending, output, .. } = finished;
        let verdict = match (ending, unprinted) {
            (Ending::Exited(0), Some(text)) => {
                Self::new(Status::Failed, format!("{ending}, and never printed `{}`", show(text)))
            }
            (Ending::Exited(0), _) => Self::new(Status::Passed, ""),
            (Ending::Exited(_), _) => Self::new(Status::Failed, ending.to_string()),
            (Ending::Signalled(_), _) => Self::new(Status::Crashed, ending.to_string()),
            (Ending::TimedOut(_), _) => Self::new(Status::TimedOut, ending.to_string()),
        };
        verdict.with_output(output)
    }

    /// Takes in what the watch found. An error fails the test, however it ended.
    pub fn add_findings(&mut self, findings: &[Finding]) {
        let worst = findings.iter().min_by_key(|finding| finding.severity);
        let Some(worst) = worst.filter(|finding| finding.severity != Severity::Note) else {
            return;
        };
        self.output += &report::text(findings, "stage run", Palette { colour: false });
        if worst.severity == Severity::Error {
            (self.status, self.detail) = (Status::Failed, worst.headline().into());
            self.has_leaked = worst.rule == RuleId::HostRocm.into();
        } else if self.detail.is_empty() {
            self.detail = format!("warning: {}", worst.headline());
        }
    }

    /// Finds the cause of a failure, if it has none yet. `of_compile` is the error of a compile at run time.
    pub fn name_cause(&mut self, of_compile: Option<String>) {
        if !self.status.is_failure() || self.has_leaked || self.cause.is_some() {
            return;
        }
        // An error that a test has outlived is not why it hangs.
        let likely = || cause::likely(&self.output).filter(|_| self.status != Status::TimedOut);
        let found = cause::certain(&self.output).or(of_compile);
        let found = found.or_else(|| cause::of_crash(&self.stacks)).or_else(likely);
        self.cause = found.filter(|cause| !self.detail.contains(cause));
    }

    /// The detail, and then the cause.
    pub fn explanation(&self) -> String {
        let parts = [&self.detail].into_iter().chain(&self.cause).filter(|part| !part.is_empty());
        Vec::from_iter(parts.map(String::as_str)).join(": ")
    }

    pub fn stacks_text(&self) -> String {
        self.stacks.iter().map(ToString::to_string).collect()
    }

    /// Where a failed build's first error starts.
    fn first_error(&self) -> Option<usize> {
        let text = Some(&self.output).filter(|_| self.status == Status::NotBuilt)?;
        let at = ["error:", "CMake Error"].iter().filter_map(|word| text.find(word)).min()?;
        Some(text[..at].rfind('\n').map_or(0, |newline| newline + 1))
    }

    /// Keeps a build's first error, or the end of a test's output: each may print megabytes.
    pub fn shorten(&mut self) {
        let text = &self.output;
        self.output = match self.first_error() {
            Some(start) => text[start..text.floor_char_boundary(start + OUTPUT_LIMIT)].into(),
            None => log::end_of_text(text, OUTPUT_LIMIT),
        };
    }

    /// The lines of a failure's output that most likely hold its cause, and the top of a stack.
    /// They are safe to print.
    pub fn excerpt(&self) -> Vec<String> {
        if !self.status.is_failure() {
            return Vec::new();
        }
        let error = self.first_error();
        let lines: Vec<&str> = self.output[error.unwrap_or(0)..].trim_end().lines().collect();
        let skipped = if error.is_some() { 0 } else { lines.len().saturating_sub(EXCERPT_LINES) };
        let shown = lines.iter().skip(skipped).take(EXCERPT_LINES).filter(|line| !line.is_empty());
        let stack = self.stacks.iter().rfind(|process| process.signal.is_some());
        let stack = stack.or(self.stacks.last()).map(ToString::to_string).unwrap_or_default();
        (shown.copied().chain(stack.lines().take(EXCERPT_LINES)))
            .map(|line| {
                show(String::from_iter(line.replace('\t', " ").chars().take(EXCERPT_WIDTH)))
            })
            .collect()
    }
}

/// What a result stands for. That decides whether a baseline can excuse it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// One named test.
    #[default]
    Test,
    /// A build that failed in part. The tests that it did build have results of their own.
    Build,
    /// A target, project or run as a whole. Its failure can hide any number of tests.
    Whole,
}

/// How a result differs from the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinceBaseline {
    Fixed,
    New,
    PreExisting,
    NowSkipped,
}

impl SinceBaseline {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::New => "new",
            Self::PreExisting => "pre-existing",
            Self::NowSkipped => "ran in the baseline",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub seconds: f64,
    /// How often it ran, if that is more than once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The reason that the suite gives for this failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_failure: Option<String>,
    /// The folder with the evidence of its failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle: Option<PathBuf>,
    /// JUnit's class, where that is not the name again as in CTest's reports.
    #[serde(skip)]
    pub class: Option<String>,
    #[serde(skip)]
    pub scope: Scope,
    /// Set by the comparison with a baseline.
    #[serde(skip)]
    pub change: Option<SinceBaseline>,
}

impl TestResult {
    pub fn new(name: impl Into<String>, verdict: Verdict, time: Duration) -> Self {
        let (name, seconds) = (name.into(), time.as_millis() as f64 / 1000.0);
        Self {
            name,
            verdict,
            seconds,
            attempts: None,
            known_failure: None,
            bundle: None,
            class: None,
            scope: Scope::Test,
            change: None,
        }
    }

    /// A result in place of tests that have none of their own.
    pub fn of_whole(name: impl Into<String>, verdict: Verdict) -> Self {
        Self { scope: Scope::Whole, ..Self::new(name, verdict, Duration::ZERO) }
    }

    pub fn from_case(case: Case) -> Self {
        let verdict = match case.mark {
            Mark::Passed => Verdict::new(Status::Passed, ""),
            Mark::Failed(why) => Verdict::new(Status::Failed, why),
            Mark::Skipped(why) => Verdict::new(Status::Skipped, why),
        };
        let result = Self::new(case.name, verdict.with_output(case.output), Duration::ZERO);
        Self { class: Some(case.class), seconds: case.seconds, ..result }
    }

    pub fn status(&self) -> Status {
        self.verdict.status
    }

    /// Whether it fails the run, unless a baseline excuses it.
    pub fn is_unexpected_failure(&self) -> bool {
        self.status().is_failure() && self.known_failure.is_none()
    }

    /// What to say beside its status.
    pub fn remark(&self) -> Option<String> {
        let known = self.known_failure.as_ref().map(|reason| format!("known: {}", show(reason)));
        known.or(self.change.map(|change| change.name().into()))
    }

    pub fn key(&self) -> (&str, &str) {
        report::junit::key(self.class.as_deref(), &self.name)
    }

    pub fn title(&self) -> String {
        let (class, name) = self.key();
        report::junit::title(class, name)
    }

    pub fn case(&self, suite: &str) -> Case {
        let (status, detail) = (self.status(), self.verdict.explanation());
        let stacks = self.verdict.stacks_text();
        let output =
            self.verdict.output.clone() + &stacks[..stacks.floor_char_boundary(OUTPUT_LIMIT)];
        let flaky = (status == Status::Flaky).then(|| format!("flaky: {detail}"));
        let mark = match (status, &self.known_failure) {
            (Status::Passed | Status::Flaky, _) => Mark::Passed,
            // JUnit has no word for these two, and they must not count as passes.
            (Status::Rehearsed, _) => Mark::Skipped(format!("rehearsed: {detail}")),
            (_, Some(reason)) => Mark::Skipped(format!("known failure: {reason}")),
            (Status::Skipped, _) => Mark::Skipped(detail),
            _ => Mark::Failed(detail),
        };
        let (class, name) = self.key();
        Case {
            suite: suite.into(),
            class: class.into(),
            name: name.into(),
            seconds: self.seconds,
            is_named_test: self.scope == Scope::Test,
            kind: self.verdict.failure_kind(),
            flaky,
            mark,
            output,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_a_builds_first_error_and_a_tests_last_lines() {
        let lines = |range: std::ops::Range<u32>| range.map(|n| format!("line {n}\n"));
        let output: String = lines(0..30).chain(["a.c:1: error: no\n".into()]).collect();
        let output = output + &String::from_iter(lines(30..60));
        let excerpt = |status| Verdict::new(status, "").with_output(&*output).excerpt();
        assert_eq!(excerpt(Status::NotBuilt)[..2], ["a.c:1: error: no", "line 30"]);
        assert_eq!(
            excerpt(Status::Failed).concat(),
            String::from_iter(lines(50..60)).replace('\n', "")
        );
        assert!(excerpt(Status::Passed).is_empty());
    }

    #[test]
    fn a_long_output_is_cut_between_characters() {
        let mut verdict = Verdict::new(Status::Failed, "").with_output("é".repeat(20_000) + "end");
        verdict.shorten();
        let kept = verdict.output.strip_prefix(log::CUT).unwrap();
        assert!(kept.len() <= OUTPUT_LIMIT && kept.ends_with("éend"));
    }

    #[test]
    fn only_an_error_of_the_watch_fails_a_test() {
        let after = |severity| {
            let mut verdict = Verdict::new(Status::Passed, "");
            verdict.add_findings(&[Finding::new(
                report::RuleId::HostRocm,
                severity,
                "a",
                "it leaked",
            )]);
            (verdict.status, verdict.detail)
        };
        assert_eq!(after(Severity::Error), (Status::Failed, "it leaked".into()));
        assert_eq!(after(Severity::Warning), (Status::Passed, "warning: it leaked".into()));
        assert_eq!(after(Severity::Note), (Status::Passed, String::new()));
    }
}
