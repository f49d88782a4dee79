//! The bundle of a failed test: its output, the compiler's files, and a script that repeats it.

use std::path::{Path, PathBuf};

use super::attempt::Attempt;
use super::context::Context;
use super::lit;
use super::options::Goal;
use super::order::Step;
use super::plan::{Build, Kind, Test};
use crate::model::environment::variables::DUMP_LOG;
use crate::model::rocm;
use crate::report::bundle::{self, Bundle};
use crate::report::verdict::Verdict;
use crate::runner::run;
use crate::sys::environment::{self, Variables};
use crate::sys::paths::quote;
use crate::sys::process::Invocation;
use crate::sys::script::Script;
use crate::sys::{Result, files, paths, walk};

pub struct Failure<'a> {
    pub verdict: &'a Verdict,
    /// The one that gave the verdict, if any ran.
    pub attempt: Option<&'a Attempt>,
    /// Of the last retry.
    pub last: Option<&'a Verdict>,
}

impl<'a> Failure<'a> {
    pub fn of(verdict: &'a Verdict) -> Self {
        Self { verdict, attempt: None, last: None }
    }
}

/// Returns the bundle's place in the output folder.
pub fn write(context: &Context<'_>, step: &Step<'_>, failure: &Failure<'_>) -> Result<PathBuf> {
    let Failure { verdict, attempt, last } = *failure;
    let Step { test, build, .. } = *step;
    let place = context.output.bundle(&test.name);
    let mut bundle = Bundle::begin(&context.output.join(&place))?;
    let Verdict { output, detail, .. } = verdict;
    bundle.add_text("output.txt", format!("{output}\n{}: {detail}\n", test.name).trim_start())?;
    bundle.add_script(&script(context, build, test)?)?;
    if let Some(Verdict { output, status, detail, .. }) = last {
        let text = format!("{output}\nthe last retry: {} {detail}", status.name());
        bundle.add_text("output-again.txt", format!("{}\n", text.trim()))?;
    }
    let dump = attempt.map_or_else(|| context.output.new_attempt(), |ran| ran.folder.dump());
    if let Some(step) =
        build.with_temporaries.as_ref().filter(|_| context.options.goal != Goal::List)
    {
        context.harness.run(step, &run::dump_changes(Some(&dump))?, context.options.build_limit)?;
    }
    bundle.add_log(DUMP_LOG, &dump.join(DUMP_LOG))?;
    // Clang writes the reproducer of a crash here too.
    bundle.add_files("tmp", &dump, |path| !path.ends_with(DUMP_LOG))?;
    files::remove(&dump)?;
    if let Some(folder) = &build.folder
        && *build.has_intermediates.get_or_init(|| has_intermediates(folder))
    {
        bundle.add_files("build", folder, bundle::is_intermediate)?;
    }
    bundle.finish()?;
    Ok(place)
}

/// One that cannot be searched counts, so that the bundle says so.
fn has_intermediates(folder: &Path) -> bool {
    walk::walk(folder).map_or(true, |all| all.iter().any(|(path, _)| bundle::is_intermediate(path)))
}

/// What runs the test alone.
fn command(context: &Context<'_>, test: &Test) -> Result<Option<Invocation>> {
    Ok(match &test.kind {
        Kind::Decided { .. } => None,
        _ if test.repeat.is_some() => test.repeat.clone(),
        Kind::Lit { .. } => Some(lit::command(context, test)?),
        Kind::Ctest(rules) => {
            // The caller's values stay out of the script.
            let own = rules.changes(&context.harness.changes.applied_to(Variables::new()));
            let own = own.unwrap_or_default().applied_to(Variables::new());
            let env = Invocation::new("env")
                .args(own.iter().map(|(name, value)| paths::assignment(name, value)));
            Some(env.args(test.command().words).folder(test.folder()))
        }
        Kind::Program { .. } | Kind::Script { .. } => Some(test.command()),
    })
}

/// Of the caller's variables it has only ROCm's own; any other may be a secret.
fn script(context: &Context<'_>, build: &Build, test: &Test) -> Result<Script> {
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
    if let Some(command) = command(context, test)? {
        let gpus: Vec<_> = context.options.virtual_gpus.iter().map(ToString::to_string).collect();
        let gpus = if gpus.is_empty() {
            String::new()
        } else {
            format!(" --virtual-gpu {}", quote(gpus.join(",")))
        };
        let own = if let Kind::Ctest(rules) = &test.kind { rules.limit } else { None };
        let launcher = format!("timeout {} {run}{gpus} --", context.limit_of(own).as_secs_f64());
        script.add(&launcher, &command, &Variables::new());
    }
    Ok(script)
}
