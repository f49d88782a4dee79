//! One CTest test at a time. CTest itself runs it, so all its properties and fixtures hold.

use std::ffi::OsString;
use std::path::Path;

use super::Status;
use super::bench::Bench;
use super::file::Project;
use super::project::tool;
use super::trial::{Failure, Plan};
use crate::sys::Result;
use crate::sys::process::{Ending, Finished, Invocation};

/// What makes a folder a build with tests.
pub const LIST: &str = "CTestTestfile.cmake";
/// CTest calls it a failure, and an exception, when a signal ends the test.
const CRASH: &str = "Exception:";
const ABORT: &str = "Subprocess aborted";
const CHATTER: [&str; 2] = ["Working Directory: ", "Test timeout computed to be: "];

pub type Plans = Vec<(OsString, Plan)>;

pub fn list(bench: &Bench<'_>, project: &Project, folder: &Path) -> Result<Result<Plans, Failure>> {
    let ctest = Invocation::new(tool("ctest")?).folder(folder);
    let filters = [("-R", &project.tests), ("-E", &project.exclude)];
    let filters = filters.into_iter().filter_map(|(flag, regex)| Some([flag, &regex.as_ref()?.0]));
    let plan = |line: &str| {
        let (number, name) = numbered(line.trim_start())?;
        let command =
            ctest.clone().args(["-V", "--no-tests=error", "-I", &format!("{number},{number}")]);
        Some((name.trim_end_matches(" (Disabled)").into(), Plan::Ctest { command, number }))
    };
    let listed = bench.build(&ctest.clone().arg("-N").args(filters.flatten()))?;
    Ok(listed.map(|text| text.lines().filter_map(plan).collect()))
}

/// Splits "Test  #7: rest".
fn numbered(line: &str) -> Option<(u32, &str)> {
    let (number, rest) =
        line.strip_prefix("Test")?.trim_start().strip_prefix('#')?.split_once(": ")?;
    Some((number.parse().ok()?, rest))
}

/// What came of test `number`, from the output of `ctest -V`.
pub fn judge(finished: &Finished, number: u32) -> Result<String, Failure> {
    // Each line that a test prints comes after its number, so none can pass for a result.
    let result = finished.output.lines().find_map(|line| {
        let (count, rest) = line.trim_start().split_once(' ')?;
        let is_count =
            count.contains('/') && count.bytes().all(|byte| byte == b'/' || byte.is_ascii_digit());
        numbered(rest).filter(|(own, _)| is_count && *own == number).map(|(_, rest)| rest)
    });
    let output = own_lines(&finished.output, number);
    let words = result.map(without_time).unwrap_or_default();
    let (status, cause) = match (finished.ending, words.rsplit_once("***").map(|(_, why)| why)) {
        (Ending::TimedOut(_), _) => (Status::TimedOut, finished.ending.to_string()),
        (Ending::Exited(0), _) if words.ends_with("   Passed") => return Ok(output),
        (Ending::Exited(0), Some("Skipped")) => (Status::Skipped, "it asked to be skipped".into()),
        (_, Some("Not Run (Disabled)")) => (Status::Skipped, "it is disabled".into()),
        (_, Some("Not Run")) => (Status::NotBuilt, "its program or a fixture is missing".into()),
        (_, Some("Timeout")) => (Status::TimedOut, "it passed its own TIMEOUT".into()),
        (_, Some(_)) if words.contains(ABORT) => (Status::Crashed, "CTest says: aborted".into()),
        (_, Some(why)) => match why.strip_prefix(CRASH).map(str::trim) {
            Some("") => (Status::Crashed, "CTest says: ended by a signal".into()),
            Some(signal) => (Status::Crashed, format!("CTest says: {signal}")),
            None => (Status::Failed, format!("CTest says: {why}")),
        },
        (ending, None) => (Status::Failed, format!("ctest {ending}")),
    };
    let is_telling = matches!(status, Status::NotBuilt) || cause.starts_with("ctest");
    Err(Failure {
        status,
        cause,
        output: if is_telling { finished.output.clone() } else { output },
    })
}

/// Takes "0.01 sec" off the end.
fn without_time(result: &str) -> &str {
    let start = result.trim_end().trim_end_matches(" sec");
    start.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end()
}

/// What the test printed, after CTest's line with its command.
fn own_lines(output: &str, number: u32) -> String {
    let lead = format!("{number}: ");
    let lines = output.lines().filter_map(|line| line.strip_prefix(&lead));
    let is_chatter = |line: &&str| CHATTER.iter().any(|start| line.starts_with(start));
    lines.filter(|line| !is_chatter(line)).flat_map(|line| [line, "\n"]).collect()
}
