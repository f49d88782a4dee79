//! One summary of many runs: the shards of a suite are joined, and none may be missing.
//!
//! `kernels.rs` compares the GPU code of two runs.

mod kernels;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::output::{JUNIT, RESULTS};
use super::report::Report;
use crate::format::json::{self, Format};
use crate::format::prose::some_of;
use crate::inspect::kernels::Comparison;
use crate::model::input::Input;
use crate::report::markdown_text;
use crate::report::verdict::SinceBaseline;
use crate::sys::paths::show;
use crate::sys::{Error, Result, files, grouped};

/// A run's JSON result, and what that leaves out.
#[derive(Serialize, Deserialize)]
struct Stored<R> {
    version: Format<1>,
    #[serde(flatten)]
    report: R,
    /// Of each test.
    changes: Vec<Option<SinceBaseline>>,
    /// Of a shard's identity.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    untracked: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct Summary {
    pub ok: bool,
    /// Why some tests have no result.
    pub gaps: Vec<String>,
    pub suites: Vec<Report>,
}

pub(super) fn stored(report: &Report) -> String {
    let changes = report.tests.iter().map(|test| test.change).collect();
    let untracked = report.identity.as_ref().map(|own| own.untracked.clone()).unwrap_or_default();
    json::compact(&Stored { version: Format, report, changes, untracked })
}

fn load(place: &Path) -> Result<Report> {
    let file = if place.is_dir() { place.join(RESULTS) } else { place.into() };
    let Stored::<Report> { mut report, changes, untracked, .. } = json::load(&file)?;
    report.identity = report.identity.map(|own| Identity { untracked, ..own });
    report.tests.iter_mut().zip(changes).for_each(|(test, change)| test.change = change);
    Ok(report)
}

/// The folder in which a run has ended: `folder`, or the one that it only wraps. The marker does not
/// tell, since an artifact store may drop it.
fn output_in(folder: &Path) -> Option<PathBuf> {
    if [RESULTS, JUNIT].iter().all(|name| folder.join(name).is_file()) {
        return Some(folder.into());
    }
    match &files::list(folder).ok()?[..] {
        [only] if !only.is_symlink() => output_in(only),
        _ => None,
    }
}

impl Summary {
    /// Each of `places` is an output folder, or the `results.json` of one.
    pub fn read(places: &[PathBuf]) -> Result<Self> {
        let reports: Vec<Report> = places.iter().map(|place| load(place)).collect::<Result<_>>()?;
        let (built, reports): (Vec<_>, Vec<_>) =
            reports.into_iter().partition(|report| report.planned.is_some());
        let has_run =
            |one: &Report| reports.iter().any(|run| run.suite == one.suite && run.gpus == one.gpus);
        let unrun = built.iter().filter(|one| !has_run(one));
        let mut gaps: Vec<String> =
            unrun.map(|one| format!("{}: it was built, and never run", one.suite)).collect();
        let (mut suites, sharded): (Vec<_>, Vec<_>) =
            reports.into_iter().partition(|report| report.shard.is_none());
        let key = |one: &Report| (one.suite.clone(), one.gpus.clone(), one.virtual_gpus.clone());
        for ((name, ..), mut shards) in grouped(sharded.into_iter().map(|one| (key(&one), one))) {
            shards.sort_by_key(|report| report.shard.as_ref().map(|own| own.shard.index));
            let gap = gap(&shards).map(|gap| format!("{name}: {gap}"));
            suites.extend(Report::join(shards, gap.is_none()));
            gaps.extend(gap);
        }
        suites.sort_by(|a, b| a.suite.cmp(&b.suite));
        let broken = |one: &Report| Some(format!("{}: {}", one.suite, one.broken_runner.as_ref()?));
        gaps.extend(suites.iter().filter_map(broken));
        Ok(Self { ok: gaps.is_empty() && suites.iter().all(|suite| suite.ok), gaps, suites })
    }

    pub fn is_output(input: &Input) -> bool {
        output_in(&input.root).is_some()
    }

    pub fn compare_kernels(inputs: &[Input; 2]) -> Result<Comparison> {
        let [old, new] = inputs.each_ref().map(|input| {
            output_in(&input.root).ok_or_else(|| {
                let cause = "is not the output folder of a finished `stage test`";
                Error::new(format!("{} {cause}", show(&input.given)))
                    .help("name two output folders, or two trees")
            })
        });
        let (old, new) = (old?, new?);
        kernels::compare([&old, &new], &[load(&old)?, load(&new)?])
    }

    pub fn markdown(&self) -> String {
        let gaps = self.gaps.iter().map(|gap| format!("**Incomplete:** {}\n", markdown_text(gap)));
        gaps.chain(self.suites.iter().map(Report::markdown)).collect::<Vec<_>>().join("\n")
    }
}

fn gap(shards: &[Report]) -> Option<String> {
    let differ = |part: fn(&Identity) -> &String| {
        let of = |report: &Report| report.identity.as_ref().map(part).cloned();
        let other = shards.iter().find(|other| of(other) != of(&shards[0]))?;
        Some([&shards[0], other].map(|one| one.shard.as_ref().map_or(0, |own| own.shard.index)))
    };
    if let Some([one, other]) = differ(|own| &own.tree) {
        return Some(format!("shards {one} and {other} tested different trees"));
    }
    if let Some([one, other]) = differ(|own| &own.build) {
        return Some(format!(
            "shards {one} and {other} ran different builds; run all from one built folder"
        ));
    }
    let known =
        shards.iter().filter_map(|one| Some((one.shard.as_ref()?.shard, one.identity.as_ref()?)));
    for (at, (one, own)) in known.clone().enumerate() {
        for (other, theirs) in known.clone().skip(at + 1) {
            if let Some(file) = own.differing_file(theirs) {
                let (one, other) = (one.index, other.index);
                return Some(format!(
                    "shards {one} and {other} ran different builds, since {file} differs; \
                     run all from one built folder"
                ));
            }
        }
    }
    let divisions: Vec<_> = shards.iter().filter_map(|report| report.shard.as_ref()).collect();
    let first = divisions.first()?;
    if divisions
        .iter()
        .any(|one| one.digest != first.digest || one.shard.count != first.shard.count)
    {
        let cause =
            "its shards divided the tests differently; give each the same options and baseline";
        return Some(cause.into());
    }
    let indexes: Vec<u16> = divisions.iter().map(|one| one.shard.index).collect();
    if let Some(pair) = indexes.windows(2).find(|pair| pair[0] == pair[1]) {
        return Some(format!("shard {} is given twice", pair[0]));
    }
    let missing: Vec<u16> =
        (1..=first.shard.count).filter(|index| indexes.binary_search(index).is_err()).collect();
    let count = first.shard.count;
    (!missing.is_empty()).then(|| format!("no result of shard {} of {count}", some_of(missing, 10)))
}
