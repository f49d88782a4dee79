//! Test suites, built against a tree and run under its watch. None can pass by doing nothing.
//!
//! A suite is built into a plan, which can be stored and moved. Its tests are then chosen and run.
//!
//! 1. `file.rs` and `definition.rs` read the suite, and `output.rs` claims the output folder.
//! 2. `project.rs` (CMake), `programs.rs`, `scripts.rs` and `lit.rs` build, and give a plan: each test
//!    as plain data (`plan.rs`). A build that failed is a test whose result is decided.
//! 3. `build_only.rs` stores the plan with what was built (`built.rs`); `relocate.rs` moves both.
//! 4. `order.rs` picks the tests and their fixtures, and `shard.rs` one part of those.
//! 5. `execute.rs` runs one test on each GPU (`gpus.rs`) as `queue.rs` releases them, retries, and
//!    stops if a GPU no longer answers. `attempt.rs` runs a test of any kind once; `ctest.rs` and
//!    `lit.rs` know their kinds. On a virtual GPU a test is at best rehearsed (`rehearsal.rs`).
//! 6. `evidence.rs` and `repro.rs` write a failure's bundle, and `report.rs` judges the run by the
//!    known failures and the baseline. `summary/` joins the reports of shards that have tested
//!    the same tree and build (`identity.rs`).

mod aliases;
mod attempt;
mod background;
mod build_only;
mod built;
mod context;
mod ctest;
mod definition;
mod evidence;
mod execute;
mod file;
mod flag_line;
mod gpus;
mod identity;
mod launch;
mod lit;
mod options;
mod order;
mod origin;
mod output;
mod plan;
mod programs;
mod project;
mod queue;
pub mod rehearsal;
mod relocate;
mod report;
mod repro;
mod scripts;
mod shard;
mod source;
mod summary;
mod toolchain;
mod validation;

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
use identity::Identity;
pub use options::{Goal, Options};
pub use origin::Origin;
pub use output::{check_owner, forget_reports, usual as usual_output};
use plan::Part;
pub use report::Report;
pub use shard::Shard;
pub use summary::Summary;

/// Takes a suite as far as `options.goal`, and writes its reports. Failing tests and a broken
/// runner are a result, not an error.
pub fn test(suite: &Suite, options: &Options, progress: Progress<'_>) -> Result<Report> {
    let host = Host::new(None)?;
    let tree = Layout::open(&options.prefix)?;
    suite.check_requirements()?;
    suite.check_options(options)?;
    let store = Store::locate(options.store.as_deref())?;
    let lock = LockFile::new(suite.lock.clone(), options.update);
    // A fetched source lies in the store, where `cache prune` must leave it until the end.
    let _in_use = suite.is_fetched().then(|| store.enter(|| ())).transpose()?;
    let fetcher = Fetcher { store: &store, lock: &lock, network: options.network, progress };
    let source = fetcher.checkout(&suite.source, &suite.folders())?.root;
    let context = Context::new(&host, &tree, suite, source, options, progress)?;

    let mut parts = match (spirv_obstacle(&context, &host)?, &suite.built) {
        (Some(obstacle), _) => {
            let cause = obstacle.finding(TopicId::Step("spirv"));
            vec![Part::not_built(GpuTarget::SPIRV.into(), &cause)]
        }
        (None, Some(built)) => build_only::unpack(&context, built)?,
        (None, None) => build(&context)?,
    };
    let tests = parts.iter().flat_map(|part| &part.tests);
    context.output.name_folders(tests.map(|test| &*test.name));
    let baseline = options.baseline.as_ref().map(|own| own.renamed(&aliases::of(&parts)));
    let chosen = order::choose(&context, &parts, baseline.as_ref())?;
    let is_shard = options.shard.is_some() && options.goal == Goal::Run;
    let identity = is_shard.then(|| Identity::of(&context, &parts)).transpose()?;
    let ran = match options.goal {
        Goal::Run => execute::run_all(&context, &host, &chosen.steps)?,
        Goal::Build | Goal::List => execute::decided(&context, &chosen.steps),
    };
    let report = Report::new(&context, &chosen, baseline.as_ref(), identity, ran);
    if options.goal == Goal::Build {
        parts.iter_mut().flat_map(|part| &mut part.tests).for_each(|test| {
            test.is_chosen &= context.is_wanted(&test.name);
        });
        build_only::save(&context, parts)?;
    }
    context.output.write(&report.markdown(), &report.junit(), &summary::stored(&report))?;
    Ok(report)
}

/// With native code beside it, a test runs whether or not the tree can do SPIR-V.
fn spirv_obstacle(context: &Context<'_>, host: &Host) -> Result<Option<Obstacle>> {
    if !context.places.targets.iter().all(GpuTarget::is_spirv) {
        return Ok(None);
    }
    Ok(spirv::obstacle(&Tree::scan(&context.harness.tree.root, host.glibc.arch)?))
}

fn build(context: &Context<'_>) -> Result<Vec<Part>> {
    let (file, mut parts) = (&context.suite.file, Vec::new());
    for (index, project) in file.cmake.iter().enumerate() {
        parts.extend(project::build(context, project, index)?);
    }
    let lits = file.lit.iter().map(|folder| lit::discover(context, folder));
    let mut lits: Vec<Part> = lits.collect::<Result<_>>()?;
    parts.extend(programs::build(context, &mut lits)?);
    parts.extend(scripts::build(context)?);
    parts.extend(lits);
    plan::number_namesakes(&mut parts);
    Ok(parts)
}
