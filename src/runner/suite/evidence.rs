//! The bundle of a failed test: its output, comgr's log and files, and a script that repeats it.

use std::path::PathBuf;
use std::time::Duration;

use super::Outcome;
use super::bench::Bench;
use super::file::VariableName;
use super::trial::Test;
use crate::model::environment::variables::DUMP_LOG;
use crate::model::rocm;
use crate::sys::paths::{quote, quote_all};
use crate::sys::process::Invocation;
use crate::sys::scratch::Scratch;
use crate::sys::{Result, environment};
use crate::testing::bundle::{self, Bundle};

/// Kernels are compiled as a program starts, so a hang need not be sat out twice.
const HANG_LIMIT: Duration = Duration::from_secs(20);

/// Returns the bundle's place in the output folder.
///
/// The test runs once more for this. With its logs redirected comgr behaves differently, so the
/// verdict must come from a run without them.
pub fn collect(bench: &Bench<'_>, test: &Test, outcome: &Outcome) -> Result<PathBuf> {
    let place = bench.output.new_bundle(&test.name);
    let mut bundle = Bundle::begin(&bench.output.join(&place))?;
    bundle.add_text(
        "output.txt",
        format!("{}\n{}: {}\n", outcome.output, test.name, outcome.detail).trim_start(),
    )?;
    bundle.add_script(&script(bench, test))?;

    let scratch = Scratch::new(&bench.output.build())?;
    let dump = scratch.join("dump");
    if let Some(command) = test.command() {
        let has_hung = outcome.status == super::Status::TimedOut;
        let limit = if has_hung { bench.limit.min(HANG_LIMIT) } else { bench.limit };
        if let Ok((again, _)) = bench.harness.run(command, Some(&dump), limit) {
            bundle.add_text(
                "output-again.txt",
                format!("{}\nwith comgr's logs on, it {}\n", again.output, again.ending)
                    .trim_start(),
            )?;
        }
    }
    if let Some(keeping) = &test.keeping {
        bench.harness.run(keeping, Some(&dump), bench.options.build_limit)?;
    }
    bundle.add_log(DUMP_LOG, &dump.join(DUMP_LOG))?;
    // Clang writes the reproducer of a crash here too.
    bundle.add_files("tmp", &dump, |path| !path.ends_with(DUMP_LOG))?;
    if let Some(folder) = &test.folder {
        bundle.add_files("build", folder, bundle::is_intermediate)?;
    }
    bundle.finish()?;
    Ok(place)
}

/// Of the caller's variables it holds only those known to steer ROCm; any other may be a secret.
fn script(bench: &Bench<'_>, test: &Test) -> String {
    let mut variables = environment::all();
    variables.retain(|name, _| {
        let name = name.to_string_lossy();
        rocm::steers_gpus(&name) && VariableName::is_valid(&name)
    });
    variables.extend(bench.variables.clone());
    let exports = variables
        .iter()
        .map(|(name, value)| format!("export {}={}\n", name.display(), quote(value)));

    let isolate = if bench.options.isolate { " --isolate" } else { "" };
    let (tree, build) = (quote(&bench.harness.tree.root), quote(bench.output.build()));
    let lines = |command: &Invocation, lead: &str| {
        let folder = quote(command.folder.clone().unwrap_or_default());
        format!(
            "\nmkdir -p {folder} {build} && cd {folder} || exit\n\
             {lead}\"${{STAGE:-stage}}\" run {tree} --allow {build}{isolate} -- \\\n  {}\n",
            quote_all(&command.words)
        )
    };
    let steps = test.steps.iter().map(|step| lines(step, ""));
    let run = test
        .command()
        .map(|command| lines(command, &format!("timeout {} ", bench.limit.as_secs_f64())));
    let head =
        "#!/bin/sh\n# Builds and runs the failed test again, as stage test did.\n".to_owned();
    [head].into_iter().chain(exports).chain(steps).chain(run).collect()
}
