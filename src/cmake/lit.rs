//! The results of each lit that a build target starts.
//!
//! All of them take the path of their report from one variable, and each would overwrite the report
//! of the one before. So the path is a named pipe, which is replaced as soon as a lit writes to it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, OFlags};

use crate::report::junit;
use crate::report::verdict::TestResult;
use crate::sys::environment::Variables;
use crate::sys::{Error, Result, files, paths};

const ROUND: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
const HOOK: &str = include_str!("lit_hook.py");
const CONFIGURATIONS: [&str; 4] = ["lit.site.cfg.py", "lit.site.cfg", "lit.cfg.py", "lit.cfg"];

pub fn is_configuration(file: &Path) -> bool {
    CONFIGURATIONS.contains(&paths::name(file))
}

pub fn is_suite(folder: &Path) -> bool {
    CONFIGURATIONS.iter().any(|name| folder.join(name).is_file())
}

pub fn install_hook(folder: &Path) -> Result<()> {
    files::write(&folder.join("sitecustomize.py"), HOOK.as_bytes(), 0o644)
}

/// The `PYTHONPATH` with which lit loads the hook from `folder`.
pub fn search_path(before: &Variables, folder: &Path) -> OsString {
    let theirs = before.get(OsStr::new("PYTHONPATH")).map(OsString::as_os_str);
    paths::join_list(theirs.into_iter().chain([folder.as_os_str()]))
}

/// The variable that makes the hook give lit's tests the variables `names` too.
pub fn passing_on(names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> (OsString, OsString) {
    ("STAGE_LIT_VARIABLES".into(), paths::join_list(names))
}

pub struct Collector {
    pipe: PathBuf,
    /// The folder of the hook, for `PYTHONPATH`.
    modules: PathBuf,
}

impl Collector {
    pub fn new(folder: &Path) -> Result<Self> {
        let this = Self { pipe: folder.join("lit-report.xml"), modules: folder.join("python") };
        install_hook(&this.modules)?;
        Ok(this)
    }

    /// Makes lit report here, exit 0 after failures so that the target goes on, and give each test
    /// the watch's variables, with the test's title as its identity.
    pub fn add_to(&self, variables: &mut Variables) {
        let options = format!(" --ignore-fail --xunit-xml-output={}", paths::quote(&self.pipe));
        variables.entry("LIT_OPTS".into()).or_default().push(options);
        variables.insert("PYTHONPATH".into(), search_path(variables, &self.modules));
    }

    /// Puts a new pipe in place. It is open for reading, so no lit waits to open it.
    fn new_pipe(&self) -> Result<File> {
        let next = self.pipe.with_extension("next");
        rustix::fs::mkfifoat(CWD, &next, Mode::RUSR | Mode::WUSR).map_err(files::naming(&next))?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(&next, flags, Mode::empty()).map_err(files::naming(&next))?;
        fs_err::rename(next, &self.pipe)?;
        Ok(pipe.into())
    }

    /// Does `work`, and returns the results of all reports that were written meanwhile.
    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<TestResult>)> {
        let (first, has_ended) = (self.new_pipe()?, AtomicBool::new(false));
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| self.read_reports(first, &has_ended));
            let done = work();
            has_ended.store(true, Ordering::SeqCst);
            let reports = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let (done, mut results) = (done?, Vec::new());
            for report in reports?.iter().filter(|report| !report.is_empty()) {
                results.extend(parse(&String::from_utf8_lossy(report))?);
            }
            Ok((done, results))
        })
    }

    /// What came through each pipe. All stay open: a lit may be about to open one that was replaced.
    fn read_reports(&self, mut newest: File, has_ended: &AtomicBool) -> Result<Vec<Vec<u8>>> {
        let mut pipes: Vec<(File, Vec<u8>)> = Vec::new();
        loop {
            let is_last_round = has_ended.load(Ordering::SeqCst);
            let ready = poll(&mut [PollFd::new(&newest, PollFlags::IN)], Some(&ROUND));
            if ready.is_ok_and(|count| count > 0) {
                pipes.push((std::mem::replace(&mut newest, self.new_pipe()?), Vec::new()));
            }
            for (pipe, report) in &mut pipes {
                match pipe.read_to_end(report) {
                    Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                    _ if report.len() as u64 > junit::SIZE_LIMIT => {
                        return Err(Error::new("lit's report is larger than the limit"));
                    }
                    _ => {}
                }
            }
            if is_last_round {
                return Ok(pipes.into_iter().map(|(_, report)| report).collect());
            }
        }
    }
}

/// Two lits that end in the same moment write to one pipe, so `text` can be several reports.
pub fn parse(text: &str) -> Result<Vec<TestResult>> {
    const END: &str = "</testsuites>\n";
    let ends = text.match_indices(END).map(|(at, _)| at + END.len());
    let ends = ends.filter(|end| text[*end..].starts_with("<?xml")).chain([text.len()]);
    let (mut results, mut start) = (Vec::new(), 0);
    for end in ends {
        let cases =
            junit::parse(&text[start..end]).map_err(|error| error.context("lit's report"))?;
        results.extend(cases.into_iter().map(TestResult::from_case));
        start = end;
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_report_is_lost_however_quickly_they_follow_each_other() {
        let folder = tempfile::tempdir().unwrap();
        let collector = Collector::new(folder.path()).unwrap();
        let write_all = || {
            (0..50).try_for_each(|number| {
                let case = format!("<testcase name='{number}'/>");
                let report = format!("<?xml version='1.0'?>\n<testsuites>{case}</testsuites>\n");
                Ok(fs_err::write(&collector.pipe, report)?)
            })
        };
        let ((), results) = collector.during(write_all).unwrap();
        assert_eq!(results.len(), 50);
    }
}
