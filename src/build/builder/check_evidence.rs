//! The bundle of a check target in which tests failed.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::build::Build;
use super::step::Step;
use crate::report::bundle::Bundle;
use crate::report::verdict::{TestResult, Verdict};
use crate::runner::evidence::description::Release;
use crate::runner::evidence::{self, Action, Moment, Scene};
use crate::runner::run::load_log::LoadLog;
use crate::sys::{Result, paths};

/// What a build tool and a test runner write for themselves.
const BOOKKEEPING: [&str; 5] = ["CMakeFiles", "Testing", ".needs", ".ninja_log", ".ninja_deps"];

/// What a target's run leaves for its bundle.
pub(super) struct Traces {
    pub step: Step,
    pub began: Moment,
    /// What comgr did for the tests that failed.
    pub actions: Vec<Action>,
}

/// Gives each failure its stacks and its cause, and returns its actions. Each result comes with the
/// identity that its processes had.
pub(super) fn explain<'a>(
    results: impl Iterator<Item = (&'a mut TestResult, &'a String)>,
    loads: &LoadLog,
    recording: &Path,
) -> Result<Vec<Action>> {
    let failed: Vec<_> = results.filter(|(result, _)| result.status().is_failure()).collect();
    let mut left = if failed.is_empty() { Vec::new() } else { Action::all(recording)? };
    let mut taken = Vec::new();
    for (result, identity) in failed {
        let own: Vec<Action> = left.extract_if(.., |action| action.test == *identity).collect();
        result.verdict.stacks = loads.stacks.crashed(Some(identity));
        evidence::name_cause(&mut result.verdict, &own)?;
        taken.extend(own);
    }
    Ok(taken)
}

impl Build<'_> {
    /// `None` if no test failed.
    pub(super) fn keep_check_evidence(
        &self,
        scene: impl FnOnce() -> Scene,
        results: &[TestResult],
        traces: &Traces,
    ) -> Option<PathBuf> {
        let failed = Vec::from_iter(results.iter().filter(|result| result.status().is_failure()));
        let (first, Traces { step, began, actions }) = (failed.first()?, traces);
        let line = |test: &&TestResult| format!("{}: {}", test.title(), test.verdict.explanation());
        let lines = Vec::from_iter(failed.iter().map(line)).join("\n");
        self.keep_evidence(step, &format!("{} failed\n{lines}", step.name), |bundle| {
            let mut scene = scene();
            let (name, version) = (self.recipe.name.to_string(), self.recipe.version.clone());
            scene.components.push(Release { name, version, origins: Vec::new() });
            let stacks = failed.iter().flat_map(|test| test.verdict.stacks.clone()).collect();
            let verdict = Verdict { stacks, ..first.verdict.clone() };
            scene.add(bundle, &first.title(), &verdict, actions)?;
            self.add_written(bundle, &failed, *began)
        })
    }

    /// The files that the failed tests name come first, then all else that the target wrote.
    fn add_written(
        &self,
        bundle: &mut Bundle,
        failed: &[&TestResult],
        began: Moment,
    ) -> Result<()> {
        let (workspace, build) = (&self.commands.workspace, self.commands.workspace.build());
        let ends_name =
            |character: char| character.is_whitespace() || "/\"'`:,;=<>()".contains(character);
        let names: HashSet<&str> =
            failed.iter().flat_map(|test| test.verdict.output.split(ends_name)).collect();
        let is_new = |path: &Path| {
            !path.iter().any(|part| BOOKKEEPING.iter().any(|own| part == *own))
                && began.precedes(&build.join(path))
        };
        let is_named = |path: &Path| {
            let is_printed = |test: &&TestResult| {
                test.verdict.output.contains(&*build.join(path).to_string_lossy())
            };
            names.contains(paths::name(path)) && (is_new(path) || failed.iter().any(is_printed))
        };
        bundle.add_files("build", &build, is_named)?;
        evidence::add_temporary(bundle, &workspace.temporary(), began)?;
        bundle.add_files("build", &build, |path| is_new(path) && !is_named(path))
    }
}
