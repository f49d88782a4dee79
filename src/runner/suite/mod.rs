//! Test suites, built against a tree and run under its watch. None can pass by doing nothing.
//!
//! 1. `file.rs` and `definition.rs` read the suite, and its source is fetched.
//! 2. `output.rs` claims and clears the output folder.
//! 3. `project.rs` builds each CMake project and `programs.rs` each single source file, with the
//!    tree's compiler. Both give jobs (`plan.rs`); a build that failed is a job with its result.
//! 4. `execute.rs` runs the jobs, CTest's through `ctest.rs`. A load from the host's ROCm fails a
//!    test. On a virtual GPU a test is at best rehearsed (`rehearsal.rs`).
//! 5. `evidence.rs` writes a bundle for a failure, and `report.rs` compares with the baseline.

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

use crate::fetch::{Fetcher, LockFile};
use crate::model::environment::Layout;
use crate::model::host::Host;
use crate::model::rocm::GpuTarget;
use crate::model::spirv::{self, Obstacle};
use crate::model::tree::Tree;
use crate::report::TopicId;
use crate::store::Store;
use crate::sys::Result;
use crate::sys::progress::Progress;
use context::Context;
pub use definition::Suite;
pub use options::Options;
use plan::Job;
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

    let jobs = match spirv_obstacle(&context, &host)? {
        Some(obstacle) => {
            vec![Job::not_built(GpuTarget::SPIRV.into(), &obstacle.finding(TopicId::Step("spirv")))]
        }
        None => build(&context)?,
    };
    let report = Report::new(&context, execute::run_all(&context, jobs)?);
    context.output.write(&report.markdown(), &report.junit())?;
    Ok(report)
}

/// With native code beside it, a test runs whether or not the tree can do SPIR-V.
fn spirv_obstacle(context: &Context<'_>, host: &Host) -> Result<Option<Obstacle>> {
    if !context.places.targets.iter().all(GpuTarget::is_spirv) {
        return Ok(None);
    }
    Ok(spirv::obstacle(&Tree::scan(&context.harness.tree.root, host.glibc.arch)?))
}

fn build(context: &Context<'_>) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (index, project) in context.suite.file.cmake.iter().enumerate() {
        jobs.extend(project::build(context, project, index)?);
    }
    jobs.extend(programs::build(context)?);
    Ok(jobs)
}
