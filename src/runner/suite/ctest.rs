//! One `ctest` under the watch, with a time limit for each of its tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::context::{Context, test_name};
use super::rehearsal;
use crate::cmake::ctest::{CTest, Event, Listed, Reported, TEST_ID, Transcript};
use crate::cmake::diagnosis;
use crate::format::setting::Word;
use crate::report::verdict::{Status, Verdict};
use crate::runner::virtual_gpu::{Rehearsal, Session};
use crate::sys::environment::Variables;
use crate::sys::foreground::processes;
use crate::sys::process::{Ending, GRACE, Group};
use crate::sys::progress::{self, Phase};
use crate::sys::{Result, files};

/// CTest ends a test at the limit itself, unless the test has a longer TIMEOUT. Then we do, this
/// much later.
const MARGIN: Duration = Duration::from_secs(1);

pub struct CTestRun<'a> {
    pub context: &'a Context<'a>,
    pub ctest: &'a CTest,
    pub limit: Duration,
    /// Gets a folder for each test's comgr files.
    pub dumps: Option<&'a Path>,
    /// For progress: the part of the suite, and what is being done to each test.
    pub part: Option<&'a Word>,
    pub doing: Phase<'a>,
}

pub struct CTestResults {
    /// In CTest's order, with the fixtures that it added.
    pub tests: Vec<Reported>,
    /// A failure that is no single test's.
    pub whole: Option<Verdict>,
}

/// The transcript so far.
struct Follower<'a> {
    run: &'a CTestRun<'a>,
    transcript: Transcript,
    finished: Vec<Reported>,
    running: Option<String>,
    was_killed: bool,
    last_event: Instant,
}

impl CTestRun<'_> {
    /// One test at a time: they share the GPU.
    pub fn run(&self, tests: &[Listed]) -> Result<CTestResults> {
        let harness = &self.context.harness;
        // For CTest itself and for fixtures that it adds, so that none reaches a real GPU.
        let (shared, shared_session) = self.context.begin_test(None)?;
        let (mut labels, mut sessions, mut names) =
            (Vec::new(), BTreeMap::new(), HashSet::default());
        for test in tests {
            let mut variables = Variables::new();
            if names.insert(&test.name) {
                let (changes, session) =
                    self.context.begin_test(self.dump(&test.name).as_deref())?;
                variables = changes.applied_to(variables);
                sessions.extend(session.map(|session| (&test.name, session)));
            }
            labels.push((test, variables));
        }
        let seconds = format!("{:.3}", self.limit.as_secs_f64());
        let command = self.ctest.run(&labels, 1)?.args(["--timeout", &seconds]);
        let watched = harness.prepare(&command, &shared)?;
        let log = self.ctest.folder.join("transcript.log");
        let output = fs_err::File::create(&log)?.into_file();
        let mut command = watched.invocation.command();
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let mut follower = Follower {
            run: self,
            transcript: Transcript::open(&log)?,
            finished: Vec::new(),
            running: None,
            was_killed: false,
            last_event: Instant::now(),
        };
        let ending = Group::spawn(command)?.wait_while(GRACE, || follower.follow())?;
        let ending = ending.unwrap_or(Ending::TimedOut(self.context.options.build_limit));
        follower.follow();
        follower.leave_display();

        let mut reported = follower.finished;
        let mut whole = unexplained(tests, &reported, ending, &log);
        files::remove(&log)?;
        if let Some(shared) = shared_session {
            self.rehearse(&mut reported, sessions)?;
            whole.add_findings(&shared.finish(None)?.findings);
        }
        let mut findings = harness.watch.findings_by_test(&watched.log)?;
        self.ctest.attribute(&mut reported, &mut findings);
        whole.add_findings(&findings.into_values().flatten().collect::<Vec<_>>());
        Ok(CTestResults { tests: reported, whole: whole.status.is_failure().then_some(whole) })
    }

    /// Where a test leaves comgr's log and files.
    pub fn dump(&self, name: &str) -> Option<PathBuf> {
        Some(self.dumps?.join(self.ctest.id(name)))
    }

    fn rehearse(
        &self,
        tests: &mut [Reported],
        sessions: BTreeMap<&String, Session<'_>>,
    ) -> Result<()> {
        let (mut rehearsals, empty) = (BTreeMap::new(), Rehearsal::default());
        for (name, session) in sessions {
            rehearsals.insert(name, session.finish(self.dump(name).as_deref())?);
        }
        for test in tests {
            if test.lacks_fixture {
                test.verdict = Verdict::new(Status::Skipped, "its fixture did not pass");
            }
            rehearsal::judge(&mut test.verdict, rehearsals.get(&test.name).unwrap_or(&empty));
        }
        Ok(())
    }
}

/// A failure if CTest left tests out, or failed although none of them did.
fn unexplained(wanted: &[Listed], reported: &[Reported], ending: Ending, log: &Path) -> Verdict {
    let done: HashSet<u32> = reported.iter().map(|test| test.number).collect();
    let has_failure = reported.iter().any(|test| test.verdict.status.is_failure());
    let cause = match wanted.iter().filter(|test| !done.contains(&test.number)).count() {
        0 if ending.is_success() || has_failure => return Verdict::new(Status::Passed, ""),
        0 => format!("ctest {ending}"),
        left => format!("ctest {ending}, with {left} of its tests not run"),
    };
    Verdict::new(Status::Failed, cause).with_output(diagnosis::first_error(log) + "\n")
}

impl Follower<'_> {
    /// Reads on, and returns whether to keep waiting for CTest.
    fn follow(&mut self) -> bool {
        let CTestRun { context, ctest, limit, part, doing, .. } = *self.run;
        while let Some(event) = self.transcript.next() {
            self.leave_display();
            self.last_event = Instant::now();
            match event {
                Event::Started(name) => {
                    let subject = &test_name(part, &name);
                    (context.progress)(progress::Event::Phase { subject, doing });
                    (self.running, self.was_killed) = (Some(name), false);
                }
                Event::Finished(test) => self.finish(test),
            }
        }
        let waited = self.last_event.elapsed();
        if let Some(name) = &self.running
            && waited > limit + MARGIN
            && !self.was_killed
        {
            tracing::debug!("{name} has run past the time limit");
            processes::kill_marked(TEST_ID, &ctest.id(name));
            self.was_killed = true;
        }
        waited < limit.saturating_add(context.options.build_limit)
    }

    fn finish(&mut self, mut test: Reported) {
        let limit = self.run.limit;
        if test.verdict.status == Status::TimedOut {
            // CTest misses processes whose parent has ended.
            processes::kill_marked(TEST_ID, &self.run.ctest.id(&test.name));
        }
        // CTest prints hundredths of a second.
        let has_reached_limit = test.time + Duration::from_millis(10) >= limit;
        if has_reached_limit && (self.was_killed || test.verdict.status == Status::TimedOut) {
            test.verdict.status = Status::TimedOut;
            test.verdict.detail = Ending::TimedOut(limit).to_string();
        }
        self.finished.push(test);
    }

    fn leave_display(&mut self) {
        if let Some(name) = self.running.take() {
            let subject = &test_name(self.run.part, name);
            (self.run.context.progress)(progress::Event::Done { subject, result: None });
        }
    }
}
