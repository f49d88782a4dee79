//! Running each test, and saying how it ended.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::bench::{self, Bench};
use super::{Outcome, Status, ctest, evidence};
use crate::sys::Result;
use crate::sys::paths::show;
use crate::sys::process::{self, Ending, Finished, Invocation};
use crate::sys::progress::{Event, Phase};

#[derive(Clone)]
pub struct Test {
    pub name: String,
    pub plan: Plan,
    /// What built it.
    pub steps: Vec<Invocation>,
    /// Builds it again, and leaves the intermediate files in `folder`.
    pub keeping: Option<Invocation>,
    pub folder: Option<PathBuf>,
}

#[derive(Clone)]
pub enum Plan {
    Program {
        command: Invocation,
        expect: Option<String>,
    },
    Ctest {
        command: Invocation,
        number: u32,
    },
    /// There is nothing to run.
    Failed(Failure),
}

/// Any end but a pass.
#[derive(Clone)]
pub struct Failure {
    pub status: Status,
    pub cause: String,
    pub output: String,
}

impl Test {
    /// Stands for tests that should be there.
    pub fn missing(name: String, cause: String) -> Self {
        let plan = Plan::Failed(Failure { status: Status::NoTests, cause, output: String::new() });
        Self { name, plan, steps: Vec::new(), keeping: None, folder: None }
    }

    pub fn command(&self) -> Option<&Invocation> {
        match &self.plan {
            Plan::Program { command, .. } | Plan::Ctest { command, .. } => Some(command),
            Plan::Failed(_) => None,
        }
    }
}

/// One at a time: they share the GPU.
pub fn run_all(bench: &Bench<'_>, tests: Vec<Test>) -> Result<Vec<Outcome>> {
    let (mut outcomes, mut uses) = (Vec::new(), BTreeMap::new());
    for mut test in tests {
        // A baseline tells tests apart by name.
        let count = uses.entry(test.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            test.name = format!("{} #{count}", test.name);
        }
        let (result, time) = run(bench, &test)?;
        let mut outcome = Outcome::new(test.name.clone(), result, time);
        if outcome.status.is_failure() && outcome.status != Status::NoTests {
            match bench.announce(&test.name, Phase::CollectingEvidence, || {
                evidence::collect(bench, &test, &outcome)
            }) {
                Ok(bundle) => outcome.bundle = Some(bundle),
                // That must not hide the failure itself.
                Err(error) => (bench.progress)(Event::Warning(&format!(
                    "no bundle for {}: {error}",
                    test.name
                ))),
            }
        }
        process::check_interrupt()?;
        outcome.shorten();
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

/// On a pass, what it printed.
fn run(bench: &Bench<'_>, test: &Test) -> Result<(Result<String, Failure>, Duration)> {
    let command = match &test.plan {
        Plan::Failed(failure) => return Ok((Err(failure.clone()), Duration::ZERO)),
        Plan::Program { command, .. } | Plan::Ctest { command, .. } => command,
    };
    let ran = bench
        .announce(&test.name, Phase::Running, || bench.harness.run(command, None, bench.limit));
    let (finished, findings) = match ran {
        Ok(ran) => ran,
        Err(error) => {
            process::check_interrupt()?;
            let cause = format!("it cannot be run: {error}");
            return Ok((
                Err(Failure { status: Status::Failed, cause, output: String::new() }),
                Duration::ZERO,
            ));
        }
    };
    let result = match &test.plan {
        Plan::Ctest { number, .. } => ctest::judge(&finished, *number),
        Plan::Program { expect, .. } => judge(&finished, expect.as_deref()),
        Plan::Failed(failure) => Err(failure.clone()),
    };
    // Whatever else happened, it did not happen to the tree alone.
    let output = result.as_ref().unwrap_or_else(|failure| &failure.output);
    Ok((bench::leak(&findings, output).map_or(result, Err), finished.time))
}

fn judge(finished: &Finished, expect: Option<&str>) -> Result<String, Failure> {
    let (ending, output) = (finished.ending, finished.output.clone());
    let (status, cause) = match (ending, expect) {
        (Ending::Exited(0), Some(text)) if !output.contains(text) => {
            (Status::Failed, format!("exited with code 0, and never printed `{}`", show(text)))
        }
        (Ending::Exited(0), _) => return Ok(output),
        (Ending::Exited(_), _) => (Status::Failed, ending.to_string()),
        (Ending::Signalled(_), _) => (Status::Crashed, ending.to_string()),
        (Ending::TimedOut(_), _) => (Status::TimedOut, ending.to_string()),
    };
    Err(Failure { status, cause, output })
}
