//! `stage run --dump`: the folder gets comgr's own files, and is a bundle if the command fails.

use std::path::{Path, PathBuf};

use super::recording::Action;
use super::repro::{Repro, Run};
use super::scene::{self, Scene};
use crate::model::environment::variables::DUMP_LOG;
use crate::model::host::Host;
use crate::report::bundle::{self, Bundle};
use crate::report::cause;
use crate::report::verdict::Verdict;
use crate::runner::run::{self, Harness, Options, Ran, Settings};
use crate::sys::paths::show;
use crate::sys::process::{Finished, Invocation};
use crate::sys::scratch::Scratch;
use crate::sys::{Result, files};

pub struct Dumped {
    pub ran: Ran,
    /// If there was a failure: its cause where one is known, or why no bundle could be written.
    pub bundle: Option<Result<Option<String>>>,
}

pub fn run_with_dump(
    harness: &Harness<'_>,
    host: &Host,
    options: &Options,
    command: &Invocation,
    settings: Settings<'_>,
) -> Result<Dumped> {
    let Some(folder) = settings.dump else {
        return Ok(Dumped { ran: run::run(harness, command, settings)?, bundle: None });
    };
    // An earlier failure must not pass for this run's.
    bundle::empty(folder)?;
    let scratch = Scratch::temporary()?;
    let recording = scratch.join("compiles");
    let ran = run::run(harness, command, Settings { recording: Some(&recording), ..settings })?;

    let finished = Finished::new(ran.ending, "", Default::default());
    let mut verdict = Verdict { stacks: ran.stacks.clone(), ..Verdict::of_program(finished, None) };
    verdict.add_findings(&ran.findings);
    let write = || {
        let gpus = scene::gpus(host, settings.virtual_gpus);
        let scene = Scene::new(&harness.tree.root, gpus, &harness.home, harness.variables());
        let (actions, mut bundle) = (Action::all(&recording)?, Bundle::among_others(folder)?);
        let mut verdict = verdict.clone();
        let log = files::optional(files::tail(&folder.join(DUMP_LOG), files::MEGABYTE))?;
        let log = log.filter(|_| actions.iter().any(Action::has_failed)).unwrap_or_default();
        verdict.name_cause(cause::likely(&String::from_utf8_lossy(&log)));
        let description = scene.add(&mut bundle, &show(command.program()), &verdict, &actions)?;
        add_repro(&mut bundle, harness, options, command, settings)?;
        bundle.finish()?;
        Ok(description.cause)
    };
    Ok(Dumped { bundle: verdict.status.is_failure().then(write), ran })
}

fn add_repro(
    bundle: &mut Bundle,
    harness: &Harness<'_>,
    options: &Options,
    command: &Invocation,
    settings: Settings<'_>,
) -> Result<()> {
    let here = fs_err::canonicalize(Path::new("."))?;
    let run = Run { steps: Vec::new(), command: Some(command.clone().folder(&here)) };
    let started: Vec<PathBuf> = command.words.iter().take(2).map(|word| here.join(word)).collect();
    let repro = Repro {
        trees: vec![harness.tree.root.clone()],
        allowed: harness.watch.own[1..].to_vec(),
        folders: vec![(here, "folder")],
        here: run.clone(),
        elsewhere: run,
        files: Vec::new(),
        variables: options.variables.clone(),
        isolate: options.isolate,
        virtual_gpus: settings.virtual_gpus,
        limit: settings.limit,
    };
    repro.add_to(bundle, &started)
}
