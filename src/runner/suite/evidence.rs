//! The bundle of a failed test: its output, comgr's log and files, and a script that repeats it.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::plan::Build;
use crate::model::environment::variables::DUMP_LOG;
use crate::model::rocm;
use crate::report::bundle::{self, Bundle};
use crate::report::verdict::{TestResult, Verdict};
use crate::runner::run;
use crate::sys::environment::{self, Variables};
use crate::sys::paths::quote;
use crate::sys::process::Invocation;
use crate::sys::script::Script;
use crate::sys::{Result, walk};

pub struct FailedTest<'a> {
    pub result: &'a TestResult,
    pub build: &'a Build,
    /// Runs this test alone.
    pub command: Option<&'a Invocation>,
    /// Of a second run, with comgr's logs on. comgr then behaves differently, so it decides nothing.
    pub again: Option<&'a Verdict>,
    /// Where that run left comgr's log and files.
    pub dump: &'a Path,
}

/// Returns the bundle's place in the output folder.
pub fn write(context: &Context<'_>, evidence: &FailedTest<'_>) -> Result<PathBuf> {
    let FailedTest { result, build, command, again, dump } = *evidence;
    let place = context.output.new_bundle(&result.name);
    let mut bundle = Bundle::begin(&context.output.join(&place))?;
    let Verdict { output, detail, .. } = &result.verdict;
    bundle.add_text("output.txt", format!("{output}\n{}: {detail}\n", result.name).trim_start())?;
    bundle.add_script(&script(context, build, command))?;
    if let Some(Verdict { output, status, detail, .. }) = again {
        let text = format!("{output}\nwith comgr's logs on: {} {detail}", status.name());
        bundle.add_text("output-again.txt", format!("{}\n", text.trim()))?;
    }
    if let Some(step) = &build.with_temporaries {
        context.harness.run(step, &run::dump_changes(Some(dump))?, context.options.build_limit)?;
    }
    bundle.add_log(DUMP_LOG, &dump.join(DUMP_LOG))?;
    // Clang writes the reproducer of a crash here too.
    bundle.add_files("tmp", dump, |path| !path.ends_with(DUMP_LOG))?;
    if let Some(folder) = &build.folder {
        bundle.add_files("build", folder, bundle::is_intermediate)?;
    }
    bundle.finish()?;
    Ok(place)
}

/// Drops a build folder that has no intermediate files, so that it is not searched for each failure.
pub fn without_empty_folder(build: &Build) -> Build {
    // One that cannot be searched is kept, so that the bundle says so.
    let has_any = |folder: &PathBuf| {
        walk::walk(folder)
            .map_or(true, |all| all.iter().any(|(path, _)| bundle::is_intermediate(path)))
    };
    Build { folder: build.folder.clone().filter(has_any), ..build.clone() }
}

/// Of the caller's variables it has only ROCm's own; any other may be a secret.
fn script(context: &Context<'_>, build: &Build, command: Option<&Invocation>) -> Script {
    let mut variables = environment::all();
    variables.retain(|name, _| rocm::steers_gpus(&name.to_string_lossy()));
    variables.extend(context.variables.clone());
    let mut script = Script::new("Builds and runs the failed test again, as stage test did.");
    script.export(&variables);

    let isolate = if context.options.isolate { " --isolate" } else { "" };
    let (tree, allowed) = (quote(&context.harness.tree.root), quote(context.output.build()));
    let run = format!("\"${{STAGE:-stage}}\" run {tree} --allow {allowed}{isolate}");
    script.make_folder(&context.output.build());
    for step in &build.steps {
        script.add(&format!("{run} --"), step, &Variables::new());
    }
    if let Some(command) = command {
        let gpus: Vec<_> = context.options.virtual_gpus.iter().map(ToString::to_string).collect();
        let gpus = if gpus.is_empty() {
            String::new()
        } else {
            format!(" --virtual-gpu {}", quote(gpus.join(",")))
        };
        let launcher = format!("timeout {} {run}{gpus} --", context.limit.as_secs_f64());
        script.add(&launcher, command, &Variables::new());
    }
    script
}
