//! One attempt of one test of any kind, with its own environment, folder and GPU.

use std::time::Duration;

use super::background::Background;
use super::context::Context;
use super::launch::{Ended, Folder, Launch};
use super::plan::{Kind, Test};
use super::{ctest, lit, rehearsal};
use crate::cmake::ctest::TEST_ID;
use crate::format::digest::Digest;
use crate::model::environment::variables::{COMPILES, Changes};
use crate::report::verdict::{Status, Verdict};
use crate::runner::evidence::{self, Action, Moment};
use crate::sys::foreground::processes;
use crate::sys::process::{self, Ending};
use crate::sys::{Result, paths};

pub struct Attempt {
    pub verdict: Verdict,
    /// How the test itself ended, whatever the watch or a virtual GPU made of that.
    pub own_status: Status,
    pub has_started: bool,
    pub time: Duration,
    pub began: Moment,
    pub folder: Folder,
    /// What comgr did for it. Their bytes lie in `folder`.
    pub actions: Vec<Action>,
    pub background: Option<Background>,
}

impl Attempt {
    fn unstarted(verdict: Verdict, folder: Folder) -> Self {
        let (own_status, time) = (verdict.status, Duration::ZERO);
        let (began, actions, background) = (Moment::now(), Vec::new(), None);
        Self { verdict, own_status, has_started: false, time, began, folder, actions, background }
    }
}

/// `gpu` holds the variables that give the test its GPU.
pub fn run(context: &Context<'_>, test: &Test, gpu: &Changes) -> Result<Attempt> {
    let folder = Folder(context.output.new_attempt());
    let (began, mut changes) = (Moment::now(), gpu.clone());
    context.temporary().into_iter().for_each(|folder| changes.set("TMPDIR", folder));
    let launch = match &test.kind {
        Kind::Ctest(rules) => ctest::launch(context, test, rules, &mut changes),
        Kind::Lit { .. } => Ok(lit::launch(context, test, &folder)?),
        _ => Ok(Launch { command: test.command(), limit: context.limit }),
    };
    let launch = match launch {
        Ok(launch) => launch,
        Err(verdict) => return Ok(Attempt::unstarted(*verdict, folder)),
    };
    let id = Digest::of(paths::bytes(&folder.0)).short();
    changes.set(TEST_ID, &id);
    let recording = folder.file("compiles")?;
    changes.set(COMPILES, &recording);
    let session = context.begin_session(&mut changes)?;
    if let Kind::Lit { .. } = test.kind {
        // lit would give its tests a temporary folder that it removes.
        changes.set("LIT_PRESERVES_TMP", "1");
        lit::hand_on(context, &folder, &mut changes)?;
    }

    let ran = match &test.kind {
        Kind::Ctest(rules) => ctest::run(context, test, rules, &launch, &changes, &folder, &id),
        _ => run_whole(context, &launch, &changes),
    };
    let Ended { mut finished, findings, stacks, background } = match ran {
        Ok(ran) => ran,
        Err(error) => {
            process::check_interrupt()?;
            let verdict = Verdict::new(Status::Failed, format!("it cannot be run: {error}"));
            return Ok(Attempt::unstarted(verdict, folder));
        }
    };
    if let Ending::TimedOut(_) = finished.ending {
        // Also those that have left its process group.
        processes::kill_marked(TEST_ID, &id);
    }
    if let (Kind::Script { .. }, Ending::Exited(code @ 129..=159)) = (&test.kind, finished.ending) {
        finished.ending = Ending::Signalled(code - 128);
    }

    let actions = Action::all(&recording)?;
    let (kernels, record) =
        (context.output.kernels(&test.name), context.output.compiles(&test.name));
    evidence::keep_code_objects(&actions, &test.name, &kernels, &record)?;

    let time = finished.time;
    let mut verdict = match &test.kind {
        Kind::Ctest(rules) => ctest::judge(context, &test.command(), rules, finished, &folder)?,
        Kind::Lit { full_name } => lit::judge(full_name, finished, &folder),
        Kind::Program { expect } | Kind::Script { expect } => {
            let is_printed = finished.has_printed(expect.as_deref().unwrap_or_default())?;
            Verdict::of_program(finished, expect.as_deref().filter(|_| !is_printed))
        }
        Kind::Decided { .. } => Verdict::of_program(finished, None),
    };
    let own_status = verdict.status;
    if let Some(session) = session {
        rehearsal::judge(&mut verdict, &session.finish(Some(&folder.dump()))?);
    }
    verdict.add_findings(&findings);
    if verdict.status.is_failure() {
        verdict.stacks = stacks;
        evidence::name_cause(&mut verdict, &actions)?;
    }
    Ok(Attempt { verdict, own_status, has_started: true, time, began, folder, actions, background })
}

/// Runs a test that may leave no process behind.
fn run_whole(context: &Context<'_>, launch: &Launch, changes: &Changes) -> Result<Ended> {
    let (finished, observed) =
        context.harness.run_observed(&launch.command, changes, launch.limit)?;
    let findings = context.harness.watch.findings(&observed);
    Ok(Ended { finished, findings, stacks: observed.stacks, background: None })
}
