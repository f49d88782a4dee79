//! Test suites, built against a tree and run under its watch. None can pass by doing nothing.

mod context;
mod ctest;
mod definition;
mod evidence;
mod execute;
mod file;
mod flag_line;
mod options;
mod output;
mod plan;
mod programs;
mod project;
mod rehearsal;
mod report;
mod toolchain;

use crate::format::fetch::{Fetcher, LockFile};
use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::sys::Result;
use crate::sys::progress::Progress;
use crate::sys::store::Store;
use context::Context;
pub use definition::Suite;
pub use options::Options;
pub use report::Report;

/// Builds and runs a suite, and writes its reports. Failing tests are a result, not an error.
pub fn test(suite: &Suite, options: &Options, progress: Progress<'_>) -> Result<Report> {
    let host = Host::new(None)?;
    let tree = Layout::open(&options.prefix)?;
    suite.check_requirements()?;
    let store = Store::locate(options.store.as_deref())?;
    let lock = LockFile::new(suite.lock.clone(), options.update);
    // A fetched source lies in the store, where `cache prune` must leave it until the end.
    let _in_use = suite.is_fetched().then(|| store.enter(|| ())).transpose()?;
    let fetcher = Fetcher { store: &store, lock: &lock, network: options.network, progress };
    let source = fetcher.checkout(&suite.source, &suite.folders())?.root;
    let context = Context::new(&host, &tree, suite, source, options, progress)?;

    let mut jobs = Vec::new();
    for (index, project) in suite.file.cmake.iter().enumerate() {
        jobs.extend(project::build(&context, project, index)?);
    }
    jobs.extend(programs::build(&context)?);
    let report = Report::new(&context, execute::run_all(&context, jobs)?);
    context.output.write(&report.markdown(), &report.junit())?;
    Ok(report)
}
