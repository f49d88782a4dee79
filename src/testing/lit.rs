//! The results of each lit that a build target starts.
//!
//! All of them take the path of their report from one variable, and each would overwrite the report
//! of the one before. So the path is a named pipe, which is replaced as soon as a lit has opened it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, Mode};

use super::verdict::TestResult;
use crate::format::report::junit;
use crate::sys::environment::Variables;
use crate::sys::{Result, files, paths};

const HOOK: &str = include_str!("lit_hook.py");

pub struct Collector {
    pipe: PathBuf,
    /// The folder of the hook, for `PYTHONPATH`.
    modules: PathBuf,
}

impl Collector {
    pub fn new(folder: &Path) -> Result<Self> {
        let this = Self { pipe: folder.join("lit-report.xml"), modules: folder.join("python") };
        files::replace(&this.modules.join("sitecustomize.py"), HOOK.as_bytes(), 0o644)?;
        this.renew().map(|()| this)
    }

    /// Makes lit report here, exit 0 after failures so that the target goes on, and give each test
    /// the watch's variables, with the test's title as its identity.
    pub fn add_to(&self, variables: &mut Variables) {
        let options = format!(" --ignore-fail --xunit-xml-output={}", paths::quote(&self.pipe));
        variables.entry("LIT_OPTS".into()).or_default().push(options);
        let theirs = variables.remove(OsStr::new("PYTHONPATH"));
        let list = paths::join_list(theirs.into_iter().chain([self.modules.clone().into()]));
        variables.insert("PYTHONPATH".into(), list);
    }

    fn renew(&self) -> Result<()> {
        let next = self.pipe.with_extension("next");
        rustix::fs::mkfifoat(CWD, &next, Mode::RUSR | Mode::WUSR).map_err(files::naming(&next))?;
        Ok(fs_err::rename(next, &self.pipe)?)
    }

    /// Does `work`, and returns the results of all reports that were written meanwhile.
    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<TestResult>)> {
        let has_ended = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| self.read_reports(&has_ended));
            let done = work();
            has_ended.store(true, Ordering::SeqCst);
            // Wakes the reader. A pipe that is opened for reading and writing never makes us wait.
            while !reader.is_finished() {
                _ = File::options().read(true).write(true).open(&self.pipe);
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            let reports = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let (done, mut results) = (done?, Vec::new());
            for report in reports? {
                let cases = junit::parse(&String::from_utf8_lossy(&report));
                let cases = cases.map_err(|error| error.context("lit's report"))?;
                results.extend(cases.into_iter().map(TestResult::from_case));
            }
            Ok((done, results))
        })
    }

    fn read_reports(&self, has_ended: &AtomicBool) -> Result<Vec<Vec<u8>>> {
        let mut reports = Vec::new();
        loop {
            let pipe = fs_err::File::open(&self.pipe)?;
            self.renew()?;
            let mut report = Vec::new();
            pipe.take(junit::SIZE_LIMIT).read_to_end(&mut report)?;
            if !report.is_empty() {
                reports.push(report);
            } else if has_ended.load(Ordering::SeqCst) {
                return Ok(reports);
            }
        }
    }
}
