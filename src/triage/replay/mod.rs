//! `stage replay`: the failed compiles of a bundle, done again with another tree and no GPU.
//!
//! A bundle comes from someone else, so it is data and nothing in it is started. `open.rs` refuses
//! one whose names, paths or links lead out of it, and `allowed.rs` any option that is not on a list.
//! The tree's comgr then does each step in a temporary folder (`runner/evidence/comgr.rs`), and
//! `reduce.rs` shrinks the backend's input with the tree's llvm-reduce.

mod allowed;
mod open;
mod reduce;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::model::compile::{self, FACTS, Failure, HEADERS_FOLDER};
use crate::model::environment::variables::Changes;
use crate::model::host::Host;
use crate::model::tree::Tree;
use crate::report::Severity;
use crate::runner::evidence::comgr::Comgr;
use crate::runner::run::{self, Harness};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result};
pub use reduce::Reduced;

const UNCONFIRMED: &str = "the bundle's files were not seen to give the failure where it was \
                           recorded: they lack something, a secret is masked, the compile was cut \
                           off, or it does not fail each time";
const MISFIT: &str =
    "this tree's comgr cannot repeat the compile; try a tree of the bundle's release";

pub struct Options {
    pub store: Option<PathBuf>,
    /// With `--reduce`, the folder for its result.
    pub reduce_into: Option<PathBuf>,
    /// Of each program that is started.
    pub limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Same,
    Another,
    Gone,
    /// The bundle or the tree does not allow an answer.
    Unknown,
}

#[derive(Serialize)]
pub struct Replayed {
    pub outcome: Outcome,
    pub isa: String,
    pub recorded: Failure,
    pub now: Option<Failure>,
    /// Why the outcome is unknown.
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    /// Whether every failure is gone.
    pub ok: bool,
    pub title: String,
    pub compiles: Vec<Replayed>,
    /// Of the first compile that still fails.
    pub reduced: Option<Reduced>,
}

/// From the name of the library that has hiprtc, which a tree without headers has too.
fn hip_version(tree: &Tree) -> Option<[String; 3]> {
    let library = tree.library("libhiprtc").or_else(|| tree.library("libamdhip64"))?;
    let (_, version) = paths::name(library.path).split_once(".so.")?;
    let mut numbers = version.split(['.', '-']).map(String::from);
    Some([numbers.next()?, numbers.next()?, numbers.next()?])
}

pub fn replay(bundle: &Path, prefix: &Path, options: &Options) -> Result<Report> {
    let description = open::open(bundle)?;
    let (bundle, host) = (fs_err::canonicalize(bundle)?, Host::new(None)?);
    let settings = run::Options { store: options.store.clone(), ..Default::default() };
    let harness = Harness::new(prefix, &host, &settings)?;
    let tree = Tree::scan(&harness.tree.root, host.glibc.arch)?;
    let library = tree.library("libamd_comgr").map(|library| tree.by_soname(library));
    let library = library.ok_or_else(|| Error::new(format!("{} has no comgr", show(prefix))))?;
    let library = fs_err::canonicalize(harness.tree.root.join(library))?;
    let run = |command: &Invocation, changes: &Changes| {
        let (finished, findings) = harness.run(command, changes, options.limit)?;
        match findings.iter().find(|finding| finding.severity == Severity::Error) {
            Some(leak) => Err(Error::new(leak.headline()).help(&leak.help)),
            None => Ok(finished),
        }
    };

    let hip_version = hip_version(&tree);
    let (mut compiles, mut reduced) = (Vec::new(), None);
    for (number, compile) in description.compiles.iter().enumerate() {
        let Some(recorded) = compile.failure.clone() else { continue };
        let scratch = Scratch::temporary()?;
        let comgr = Comgr {
            library: &library,
            probe: &harness.home.probe()?,
            tree: &harness.tree.root,
            headers: &bundle.join(HEADERS_FOLDER),
            bundle: &bundle,
            number,
            work: &scratch.join("work"),
            run: &run,
        };
        compile.steps.iter().try_for_each(|step| compile::require_spirv(&library, step))?;
        let mut compile = match compile::numbers(&library).actions.number("add-device-libraries") {
            Some(_) => compile.clone(),
            None => compile.without_adding_libraries(),
        };
        if let Some([major, minor, patch]) = &hip_version {
            compile.steps.iter_mut().for_each(|step| step.set_hip_version([major, minor, patch]));
        }
        let repeated = comgr.repeat(&compile)?;
        let is_misfit = |cause: &String| FACTS.misfits.iter().any(|mark| cause.contains(mark));
        let absent = compile.headers.iter().find(|own| !comgr.headers.join(own).is_file());
        let absent = absent.map(|own| format!("the bundle lacks {HEADERS_FOLDER}/{}", show(own)));
        let known = compile.when_repeated.as_ref().unwrap_or(&recorded);
        let (outcome, reason) = match &repeated.failure {
            Some(_) if repeated.shows(known) => (Outcome::Same, None),
            _ if absent.is_some() => (Outcome::Unknown, absent),
            _ if compile.unconfirmed => (Outcome::Unknown, Some(UNCONFIRMED.into())),
            None => (Outcome::Gone, None),
            // comgr refuses an action that it does not have without a word.
            Some(now) if now.cause.as_ref().is_none_or(is_misfit) => {
                (Outcome::Unknown, Some(MISFIT.into()))
            }
            Some(_) => (Outcome::Another, None),
        };
        if let (Some(folder), Some(failure), None, None) =
            (&options.reduce_into, &repeated.failure, &reduced, &reason)
        {
            let index = repeated.logs.len() - 1;
            let (step, tree) = (&compile.steps[index], &harness.tree);
            reduced = Some(reduce::reduce(&comgr, tree, (index, step), failure, folder)?);
        }
        let isa = compile.steps.last().map(|step| step.isa.clone()).unwrap_or_default();
        // An error of files that never gave the failure would only mislead.
        let now = repeated.failure.filter(|_| outcome == Outcome::Same || !compile.unconfirmed);
        compiles.push(Replayed { outcome, isa, recorded, now, reason });
    }
    let ok = compiles.iter().all(|one| one.outcome == Outcome::Gone);
    Ok(Report { ok, title: description.title, compiles, reduced })
}
