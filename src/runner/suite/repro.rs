//! What repeats one test: its source and build where a bundle can hold those, or else its program.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::order::Step;
use super::plan::{Kind, Test};
use super::{lit, scripts, source};
use crate::cmake::lit::is_configuration;
use crate::report::bundle::Bundle;
use crate::runner::evidence::{Repro, Run};
use crate::sys::environment::Variables;
use crate::sys::process::Invocation;
use crate::sys::{Result, files, paths};

/// The most of a folder that each bundle has whole.
const MOST_FILES: usize = 300;
const MOST_BYTES: u64 = 8 * files::MEGABYTE;

/// `headers` are those of a program with one source file.
pub fn add(
    context: &Context<'_>,
    bundle: &mut Bundle,
    step: &Step<'_>,
    headers: Vec<&Path>,
) -> Result<()> {
    let (Step { test, build, .. }, harness) = (step, &context.harness);
    let (top, built, tree) = (&context.places.source, context.output.build(), &harness.tree.root);
    let direct = command(context, test)?;
    let here = Run { steps: build.steps.clone(), command: test.repeat.clone().or(direct.clone()) };
    let mut sources: Option<Vec<PathBuf>> = match &build.source {
        Some(file) => Some(headers.into_iter().chain([&**file]).map(Into::into).collect()),
        None => context.small_source.get_or_init(|| all_if_few(top, tree)).clone(),
    };

    if let Some(files) = sources.as_mut().filter(|_| build.copy.is_some()) {
        let copied = scripts::unbuilt_source(context)?;
        files.retain(|file| copied.iter().any(|(path, _)| top.join(path) == *file));
    }

    let mut folders = vec![(built.clone(), "build"), (harness.plain_name(&built)?, "build")];
    // A build that failed has nothing but its source, which must then be where it was.
    if sources.is_some() || direct.is_some() {
        folders.extend([(top.clone(), "source"), (context.output.source(), "source")]);
        folders.extend(build.copy.clone().map(|copy| (copy, "source")));
    } else if !build.steps.is_empty() {
        bundle.leave_out(format!("the source, which `repro.sh` reads in {}", paths::show(top)));
    }
    let (elsewhere, files) = match sources {
        Some(files) if !build.steps.is_empty() => (here.clone(), files),
        None if direct.is_none() => (here.clone(), Vec::new()),
        // What was built before lies in the build folder.
        sources => {
            let is_own = |folder: &&Path| folders.iter().any(|own| folder.starts_with(&own.0));
            let folder = Some(test.folder()).filter(|folder| folder != top).filter(is_own);
            let near = folder.and_then(|folder| all_if_few(folder, tree)).unwrap_or_default();
            let files = [sources.unwrap_or_default(), near, configurations(test)].concat();
            (Run { steps: Vec::new(), command: direct }, files)
        }
    };
    let own_limit = if let Kind::Ctest(rules) = &test.kind { rules.limit } else { None };
    let repro = Repro {
        trees: vec![tree.clone(), context.toolchain.root.clone()],
        allowed: vec![built],
        folders,
        here,
        elsewhere,
        files,
        variables: context.variables.clone(),
        isolate: context.options.isolate,
        virtual_gpus: &context.options.virtual_gpus,
        limit: Some(context.limit_of(own_limit)),
        expect: match &test.kind {
            Kind::Program { expect } | Kind::Script { expect } => expect.as_deref(),
            _ => None,
        },
    };
    let started = test.words.iter().take(2).map(|word| test.folder().join(&word.0));
    repro.add_to(bundle, &Vec::from_iter(started))
}

/// From now on the bundle masks the secrets that the test and its build were given.
pub fn keep_out(context: &Context<'_>, bundle: &mut Bundle, step: &Step<'_>) -> Result<()> {
    bundle.keep_out(&context.variables, Default::default());
    let own = command(context, step.test)?;
    step.build.steps.iter().chain(&own).for_each(|command| bundle.keep_out_of(command));
    Ok(())
}

/// Without hidden files, which may hold secrets, and links that lead out.
fn all_if_few(folder: &Path, tree: &Path) -> Option<Vec<PathBuf>> {
    let (mut found, mut bytes, top) = (Vec::new(), 0, folder.canonicalize().ok()?);
    for (path, _) in source::entries(folder).ok()? {
        let is_hidden = path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let Ok(real) = folder.join(&path).canonicalize() else { continue };
        if is_hidden || !real.is_file() || !real.starts_with(&top) || real.starts_with(tree) {
            continue;
        }
        bytes += real.metadata().ok()?.len();
        found.push(folder.join(path));
        if found.len() > MOST_FILES || bytes > MOST_BYTES {
            return None;
        }
    }
    Some(found)
}

/// lit's, in each folder from a test's own up to the top of the source.
fn configurations(test: &Test) -> Vec<PathBuf> {
    let input = test.words.last().filter(|_| matches!(test.kind, Kind::Lit { .. }));
    let above = input.into_iter().flat_map(|input| Path::new(&input.0).ancestors());
    let near = above.filter(|folder| folder.starts_with(test.folder())).flat_map(files::list);
    near.flatten()
        .filter(|file| is_configuration(file) || file.ends_with("lit.local.cfg"))
        .collect()
}

/// What runs the test alone, with no fixture.
fn command(context: &Context<'_>, test: &Test) -> Result<Option<Invocation>> {
    Ok(match &test.kind {
        Kind::Decided { .. } => None,
        Kind::Lit { .. } => Some(lit::command(context, test)?),
        Kind::Ctest(rules) => {
            // The caller's values stay out of the script.
            let own = rules.changes(&context.harness.changes.applied_to(Variables::new()));
            let own = own.unwrap_or_default().applied_to(Variables::new());
            let env = Invocation::new("env")
                .args(own.iter().map(|(name, value)| paths::assignment(name, value)));
            let mut words = test.command().words;
            // CTest also finds a program in the test's folder.
            if let Some(program) = words.first_mut()
                && test.folder().join(&*program).is_file()
            {
                *program = test.folder().join(&*program).components().as_path().into();
            }
            Some(env.args(words).folder(test.folder()))
        }
        Kind::Program { .. } | Kind::Script { .. } => Some(test.command()),
    })
}
