//! From a series of trees to two neighbours, and on to the units that are guilty.

use std::path::{Path, PathBuf};

use super::difference::Difference;
use super::files::Files;
use super::journal::{Journal, Verdict};
use super::result::{Bisected, Cause};
use super::search::{self, Found, Outcome};
use super::trial::{Check, Trials};
use super::{commits, reach};
use crate::build::pipeline::Request;
use crate::format::digest::Digest;
use crate::format::prose::{plural, some_of};
use crate::store::Store;
use crate::sys::files;
use crate::sys::paths::show;
use crate::sys::progress::{Event, Progress};
use crate::sys::{Error, Result, process};

/// One tree of the series, tried.
struct Tried<'a> {
    given: &'a Path,
    files: Files,
    verdict: Verdict,
}

/// `series` has two or more trees, the oldest first. With a `stack`, commits are sought too.
pub fn bisect(
    series: &[PathBuf],
    check: &Check,
    store: &Store,
    mut stack: Option<Request>,
    is_restart: bool,
    progress: Progress<'_>,
) -> Result<Bisected> {
    for tree in series {
        tree.metadata().map_err(files::naming(tree))?;
    }
    let _in_use = store.enter(|| progress(Event::Warning("waiting for `stage cache prune`")))?;
    let scratch = store.scratch()?;
    let (good, bad) =
        (Files::open(store, &series[0])?, Files::open(store, &series[series.len() - 1])?);
    let question = Digest::of_value(&(check.digest()?, good.digest(), bad.digest()));
    let mut journal = Journal::open(store, question);
    if is_restart {
        journal.forget()?;
    }
    let mut trials = Trials::new(check, store, scratch.join("tree"), journal, progress);
    let ends = try_ends(&mut trials, series, [good, bad])?;
    let [good, bad] = narrow(&mut trials, &series[1..series.len() - 1], ends)?;

    let difference = Difference::new(&good.files, &bad.files);
    let mut causes = try_mixes(&mut trials, &difference, &good, &bad)?;
    for found in &mut causes.found {
        found.share_guilt(|from, to| difference.links_to(from, to));
    }
    let all_guilty = Vec::from_iter(causes.found.iter().flat_map(Found::guilty));
    reach::refuse_ways_back(&difference, &all_guilty)?;
    let mut described = Vec::new();
    for (index, found) in causes.found.iter().enumerate() {
        let mut cause = describe(&difference, found);
        if let Some(request) = &mut stack {
            let folder = scratch.join(index.to_string());
            match commits::find(&mut trials, request, &difference, found, &all_guilty, &folder) {
                Ok(commits) => cause.commits = Some(commits),
                Err(error) => cause.error = Some(error),
            }
            process::check_interrupt()?;
            files::remove(&folder)?;
        }
        described.push(cause);
    }
    // Once its cause is mended, a search that ended in an error can go on.
    if described.iter().all(|cause| cause.error.is_none()) {
        trials.journal.forget()?;
    }
    let unchecked = difference.names(&causes.unchecked);
    Ok(Bisected { good: show(good.given), bad: show(bad.given), causes: described, unchecked })
}

/// They are tried on every run: if either has changed its verdict, the journal is worth nothing.
fn try_ends<'a>(
    trials: &mut Trials<'_>,
    series: &'a [PathBuf],
    [good, bad]: [Files; 2],
) -> Result<[Tried<'a>; 2]> {
    let mut attempt = |given: &'a Path, files: Files, must_pass: bool| {
        let (name, verdict) = (show(given), trials.judge(&show(given), &files, None)?);
        let error = match (&verdict, must_pass) {
            (Verdict::Passes, true) | (Verdict::Fails { .. }, false) => {
                return Ok(Tried { given, files, verdict });
            }
            (Verdict::Passes, false) => {
                Error::new(format!("the command passes with the bad tree, {name}")).help(
                    "it must find the tree through its environment, as under `stage run`; \
                     if it fails only sometimes, pass --repeat",
                )
            }
            (Verdict::Fails { how, .. }, true) => {
                Error::new(format!("the command fails with the good tree, {name}: {how}")).help(
                    "name first a tree with which it passes under `stage run`; \
                     here it gets no standard input, so redirect that within the command",
                )
            }
            (Verdict::Skipped { why }, _) => Error::new(format!("{name} cannot be tested: {why}")),
        };
        trials.journal.forget().and(Err(error))
    };
    Ok([attempt(&series[0], good, true)?, attempt(&series[series.len() - 1], bad, false)?])
}

/// Halves the trees `between` the ends, and opens only those that it tries.
fn narrow<'a>(
    trials: &mut Trials<'_>,
    between: &'a [PathBuf],
    [first, last]: [Tried<'a>; 2],
) -> Result<[Tried<'a>; 2]> {
    loop {
        let (mut left, mut good, mut bad) = (Vec::from_iter(between), None, None);
        let mut decisive = Vec::new();
        while !left.is_empty() {
            let middle = left.len() / 2;
            let given = left.remove(middle).as_path();
            let files = Files::open(trials.store, given)?;
            let subject = format!("{} ({} more in question)", show(given), left.len());
            let verdict = trials.judge_once(&subject, &files, None)?;
            match verdict {
                Verdict::Passes => {
                    (good, left) = (Some(Tried { given, files, verdict }), left.split_off(middle))
                }
                Verdict::Fails { .. } => {
                    left.truncate(middle);
                    bad = Some(Tried { given, files, verdict });
                }
                Verdict::Skipped { .. } => decisive.push(files.digest()),
            }
        }
        decisive.extend(good.iter().chain(&bad).map(|own| own.files.digest()));
        if !trials.journal.doubt(decisive) {
            return Ok([good.unwrap_or(first), bad.unwrap_or(last)]);
        }
    }
}

fn try_mixes(
    trials: &mut Trials<'_>,
    difference: &Difference<'_>,
    good: &Tried<'_>,
    bad: &Tried<'_>,
) -> Result<search::Causes> {
    let (count, [old, new]) = (difference.units.len(), [good.given, bad.given].map(show));
    if count == 0 {
        trials.journal.forget()?;
        let cause = format!("{old} and {new} have the same files, yet the command fails with one");
        return Err(Error::new(cause).help("it depends on something else, or on chance"));
    }
    let names = some_of(difference.units.iter().map(|unit| &unit.name), 8);
    let note = format!("{old} and {new} differ in {}: {names}", plural(count, "part"));
    (trials.progress)(Event::Note(&note));
    let ends =
        (count > 1).then(|| trials.ends(&good.files, &bad.files, &bad.verdict)).transpose()?;
    loop {
        let causes = search::causes(count, &mut |chosen| {
            let mix = difference.mix(chosen);
            let subject = format!("with the new {}", some_of(difference.names(chosen), 4));
            Ok(match trials.judge_once(&subject, &mix, ends.as_ref())? {
                Verdict::Passes => Outcome::Passes,
                Verdict::Fails { .. } => Outcome::Fails,
                Verdict::Skipped { .. } => Outcome::Unknown,
            })
        })?;
        if !trials.journal.doubt(causes.decisive.iter().map(|set| difference.mix(set).digest())) {
            return Ok(causes);
        }
    }
}

fn describe(difference: &Difference<'_>, found: &Found) -> Cause {
    let guilty = found.guilty();
    Cause {
        components: difference.names(&guilty),
        inseparable: difference.names(&found.inseparable),
        needs: difference.names(&found.needs),
        files: guilty.iter().flat_map(|unit| &difference.units[*unit].paths).map(show).collect(),
        commits: None,
        error: None,
    }
}
