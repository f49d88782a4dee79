//! `stage run --dump`: the folder gets comgr's log and files, and is a bundle if the command fails.
//!
//! Nothing writes there while the command runs, so that all of it is masked.

use std::path::{Path, PathBuf};

use super::recording::Action;
use super::repro::{Repro, Run};
use super::scene::{self, Scene};
use super::{compiles, description};
use crate::model::host::Host;
use crate::report::bundle::{self, Bundle};
use crate::report::verdict::{Status, Verdict};
use crate::runner::run::{self, Harness, Options, Ran, Settings};
use crate::sys::paths::show;
use crate::sys::process::{self, Ending, Finished, Invocation};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result};

/// A bundle is of no use without these, and a file of the user's is never replaced.
const NEEDED_NAMES: [&str; 3] = [description::REPORT, description::FILE, bundle::SCRIPT];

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
    let mut needed = NEEDED_NAMES.iter().map(|name| folder.join(name));
    if let Some(file) = needed.find(|file| file.symlink_metadata().is_ok()) {
        let cause =
            format!("{} is not stage's, and a failure's bundle needs that name", show(file));
        return Err(Error::new(cause).help("move it, or give --dump another folder"));
    }
    fs_err::create_dir_all(folder)?;
    let scratch = Scratch::temporary()?;
    let (recording, temporary) = (scratch.join("compiles"), scratch.join("tmp"));
    let recorded = Settings { recording: Some(&recording), dump: Some(&temporary), ..settings };
    let ran = run::run(harness, command, recorded)?;

    // Until now signals went to the command. Repeating a compile can take a while.
    process::catch_interrupts()?;

    let finished = Finished::new(ran.ending, "", Default::default());
    let mut verdict = Verdict { stacks: ran.stacks.clone(), ..Verdict::of_program(finished, None) };
    // `timeout` and a shell tell so of a child that was ended.
    match ran.ending {
        Ending::Exited(124) => verdict.status = Status::TimedOut,
        Ending::Exited(129..=159) => verdict.status = Status::Crashed,
        _ => {}
    }
    verdict.add_findings(&ran.findings);
    let has_failed = verdict.status.is_failure();
    let write = || {
        let gpus = scene::gpus(host, settings.virtual_gpus);
        let scene = Scene::new(&harness.tree.root, gpus, &harness.home, harness.variables());
        let (actions, mut bundle) = (Action::all(&recording)?, Bundle::among_others(folder)?);
        bundle.keep_out(&harness.variables(), Default::default());
        bundle.keep_out_of(command);
        compiles::keep_out(&mut bundle, &actions);
        compiles::add_whole_log(&mut bundle, &actions)?;
        let mut cause = None;
        if has_failed {
            cause = scene.add(&mut bundle, &show(command.program()), &verdict, &actions)?.cause;
            add_repro(&mut bundle, harness, options, command, settings)?;
        }
        bundle.add_files("", &temporary, |_| true)?;
        compiles::add_every_step(&mut bundle, &harness.tree.root, &actions)?;
        bundle.finish()?;
        Ok(cause)
    };
    Ok(Dumped { bundle: Some(write()).filter(|written| has_failed || written.is_err()), ran })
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
        expect: None,
    };
    repro.add_to(bundle, &started)
}
