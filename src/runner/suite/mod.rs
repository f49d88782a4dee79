//! Test suites, built against a tree and run under its watch. None can pass by doing nothing.

mod bench;
mod ctest;
mod definition;
mod evidence;
mod file;
mod flag_line;
mod output;
mod programs;
mod project;
mod results;
mod toolchain;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use crate::format::fetch::{Fetcher, LockFile, Network};
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::sys::Result;
use crate::sys::progress::Progress;
use crate::sys::store::Store;
use crate::testing::baseline::Baseline;
use bench::Bench;
pub use definition::Suite;
pub use results::{Outcome, Report, Status};

/// What the command line adds to a suite, or puts in place of its settings.
pub struct Options {
    pub prefix: PathBuf,
    pub output: Option<PathBuf>,
    pub store: Option<PathBuf>,
    pub network: Network,
    pub update: bool,
    pub gpus: Vec<GpuTarget>,
    pub flags: Vec<String>,
    pub defines: Vec<(String, String)>,
    /// Parts of names. Empty means every test.
    pub only: Vec<String>,
    pub limit: Option<Duration>,
    pub build_limit: Duration,
    pub jobs: usize,
    pub isolate: bool,
    pub informational: bool,
    pub baseline: Option<Baseline>,
}

/// Builds and runs a suite, and writes its reports. Failing tests are a result, not an error.
pub fn test(suite: &Suite, options: &Options, progress: Progress<'_>) -> Result<Report> {
    let host = Host::new(None)?;
    let tree = crate::model::environment::Layout::open(&options.prefix)?;
    let (store, lock) = (
        Store::locate(options.store.as_deref())?,
        LockFile::new(suite.lock.clone(), options.update),
    );
    // A fetched source lies in the store, where `cache prune` must leave it until the end.
    let _in_use = suite.is_fetched().then(|| store.enter(|| ())).transpose()?;
    let fetcher = Fetcher { store: &store, lock: &lock, network: options.network, progress };
    let source = fetcher.checkout(&suite.source, &[])?.root;
    let bench = Bench::new(&host, &tree, suite, source, options, progress)?;

    let mut tests = Vec::new();
    for (index, project) in suite.file.cmake.iter().enumerate() {
        tests.extend(project::build(&bench, project, index)?);
    }
    tests.extend(programs::build(&bench)?);
    let outcomes = trial::run_all(&bench, tests)?;
    let report = Report::new(&bench, outcomes);
    bench.output.write(&report)?;
    Ok(report)
}
