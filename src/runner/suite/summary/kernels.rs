//! The kernels of two output folders: those of what was built, and what each test compiled as it ran.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::format::prose::some_of;
use crate::inspect::kernels::{Comparison, Group, compare_groups};
use crate::report::verdict::Status;
use crate::runner::suite::output::{BUILD, BUILT, KERNELS, slug};
use crate::runner::suite::report::Report;
use crate::sys::paths::show;
use crate::sys::walk::{FileType, walk_all};
use crate::sys::{Result, grouped};

const NAMES_SHOWN: usize = 5;

pub fn compare(folders: [&Path; 2], runs: &[Report; 2]) -> Result<Comparison> {
    let gpus = runs.each_ref().map(|own| (&own.gpus, &own.virtual_gpus));

    let mut statuses = BTreeMap::<&str, [Option<Status>; 2]>::new();
    for (side, report) in runs.iter().enumerate() {
        report.planned.iter().flatten().for_each(|name| _ = statuses.entry(name).or_default());
        for test in &report.tests {
            statuses.entry(&test.name).or_default()[side] = Some(test.status());
        }
    }
    let gaps =
        Vec::from_iter(statuses.iter().filter_map(|(name, both)| Some((gap(*both)?, *name))));
    let known = BTreeSet::from_iter(statuses.keys().map(|name| slug(name)));
    let cut_short = BTreeSet::from_iter(gaps.iter().map(|(_, name)| slug(name)));
    // Tests with one slug have the folders `slug`, `slug-2` and so on.
    let is_among = |slugs: &BTreeSet<String>, folder: &str| {
        let numbered = folder.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
        slugs.contains(folder) || numbered.is_some_and(|(slug, _)| slugs.contains(slug))
    };

    let mut groups = BTreeMap::<String, [Vec<PathBuf>; 2]>::new();
    for (side, folder) in folders.into_iter().enumerate() {
        for (path, _) in walk_all(folder)?.into_iter().filter(|own| own.1 == FileType::File) {
            if let Some(label) = label(&path) {
                groups.entry(label).or_default()[side].push(folder.join(path));
            }
        }
    }
    let groups = groups.into_iter().map(|(label, files)| {
        let is_complete = match label.strip_prefix(KERNELS).and_then(|own| own.strip_prefix('/')) {
            Some(test) => is_among(&known, test) && !is_among(&cut_short, test),
            None => files[0].len() == files[1].len(),
        };
        Group { label, files, is_complete: is_complete && gpus[0] == gpus[1] }
    });
    let mut comparison = compare_groups(&Vec::from_iter(groups))?;
    for (cause, tests) in grouped(gaps) {
        let tests = some_of(tests.into_iter().map(show), NAMES_SHOWN);
        comparison.not_checked.push(format!("what else would be compiled by {tests}: {cause}"));
    }
    Ok(comparison)
}

/// Why a test may not have compiled all that it would.
fn gap(statuses: [Option<Status>; 2]) -> Option<String> {
    let sides = statuses.into_iter().zip(["old", "new"]);
    let causes = Vec::from_iter(sides.filter_map(|(status, side)| match status {
        Some(Status::Passed | Status::Flaky | Status::Rehearsed) => None,
        Some(status) => Some(format!("{} in the {side} run", status.name())),
        None => Some(format!("not part of the {side} run")),
    }));
    (!causes.is_empty()).then(|| causes.join(", and "))
}

/// What the file is called in every run. `None` if it is neither built nor compiled by a test.
fn label(path: &Path) -> Option<String> {
    let (top, rest) =
        path.to_string_lossy().split_once('/').map(|(a, b)| (a.to_owned(), b.to_owned()))?;
    if top == KERNELS {
        return Some(format!("{KERNELS}/{}", rest.split_once('/')?.0));
    }
    let is_scratch = rest.starts_with("attempt-") || path.iter().any(|part| part == "CMakeFiles");
    // A program's folder starts with its place among those that were chosen.
    let numbered = rest.split_once('-').filter(|(number, _)| number.parse::<u32>().is_ok());
    let rest = numbered.map_or(&*rest, |(_, rest)| rest);
    ([BUILD, BUILT].contains(&&*top) && !is_scratch).then(|| format!("{BUILD}/{rest}"))
}
