//! The bundle of a failed test, from the attempt that failed.

use std::path::{Path, PathBuf};

use super::attempt::Attempt;
use super::context::Context;
use super::options::Goal;
use super::order::Step;
use super::repro;
use crate::report::bundle::{self, Bundle};
use crate::report::verdict::Verdict;
use crate::runner::evidence::{self, comgr};
use crate::runner::run;
use crate::sys::{Result, files, walk};

pub struct Failure<'a> {
    pub verdict: &'a Verdict,
    /// The one that gave the verdict, if any ran.
    pub attempt: Option<&'a Attempt>,
}

impl<'a> Failure<'a> {
    pub fn of(verdict: &'a Verdict) -> Self {
        Self { verdict, attempt: None }
    }
}

/// Returns the bundle's place in the output folder.
pub fn write(context: &Context<'_>, step: &Step<'_>, failure: &Failure<'_>) -> Result<PathBuf> {
    let (Failure { verdict, attempt }, Step { test, build, .. }) = (failure, step);
    let place = context.output.bundle(&test.name);
    let mut bundle = Bundle::begin(&context.output.join(&place))?;
    repro::keep_out(context, &mut bundle, step)?;
    let actions = attempt.map_or(&[][..], |ran| &ran.actions);
    context.scene().add(&mut bundle, &test.name, verdict, actions)?;
    let output = format!("{}\n{}: {}\n", verdict.output, test.name, verdict.explanation());
    bundle.add_text("output.txt", output.trim_start())?;
    if let Some((ran, folder)) = attempt.zip(context.temporary()) {
        evidence::add_temporary(&mut bundle, &folder, ran.began)?;
    }

    let dump = attempt.map_or_else(|| context.output.new_attempt(), |ran| ran.folder.dump());
    let mut listed = String::new();
    if let Some(step) =
        build.with_temporaries.as_ref().filter(|_| context.options.goal != Goal::List)
    {
        let changes = run::dump_changes(Some(&dump))?;
        listed = context.harness.run(step, &changes, context.options.build_limit)?.0.output;
    }
    repro::add(context, &mut bundle, step, comgr::listed_headers(&listed).collect())?;
    // Clang writes the reproducer of a crash here too.
    bundle.add_files("tmp", &dump, |_| true)?;
    files::remove(&dump)?;
    if let Some(folder) = &build.folder
        && *build.has_intermediates.get_or_init(|| has_intermediates(folder))
    {
        bundle.add_files("build", folder, bundle::is_intermediate)?;
    }
    bundle.finish()?;
    Ok(place)
}

/// Adds how the last retry ended to the bundle at `place`.
pub fn add_retry(
    context: &Context<'_>,
    step: &Step<'_>,
    place: &Path,
    last: &Verdict,
) -> Result<()> {
    let (output, status) = (&last.output, last.status.name());
    let text = format!("{output}\nthe last retry: {status} {}", last.explanation());
    let mut bundle = Bundle::among_others(&context.output.join(place))?;
    repro::keep_out(context, &mut bundle, step)?;
    bundle.add_text("output-again.txt", format!("{}\n", text.trim()))
}

/// One that cannot be searched counts, so that the bundle says so.
fn has_intermediates(folder: &Path) -> bool {
    walk::walk(folder).map_or(true, |all| all.iter().any(|(path, _)| bundle::is_intermediate(path)))
}
