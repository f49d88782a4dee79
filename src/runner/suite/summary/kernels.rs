//! The kernels of two output folders: those of what was built, and what each test compiled as it ran.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::format::json;
use crate::format::prose::some_of;
use crate::inspect::kernels::{Comparison, Group, Labelled, compare_groups};
use crate::report::verdict::Status;
use crate::runner::evidence::Compiled;
use crate::runner::suite::built::Built;
use crate::runner::suite::output::{BUILD, BUILT, KERNELS, compiles_of, test_name_of};
use crate::runner::suite::report::Report;
use crate::sys::paths::{self, show};
use crate::sys::walk::{FileType, walk_all};
use crate::sys::{Result, files, grouped};

const NAMES_SHOWN: usize = 5;

/// What a file stands for in every run. A folder's name depends on which other tests there are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Built { label: String, test: Option<String> },
    CompiledBy(String),
}

pub fn compare(folders: [&Path; 2], runs: &[Report; 2]) -> Result<Comparison> {
    let gpus = runs.each_ref().map(|own| (&own.gpus, &own.virtual_gpus));

    let mut statuses = BTreeMap::<&str, [Option<Status>; 2]>::new();
    for (side, report) in runs.iter().enumerate() {
        report.planned.iter().flatten().for_each(|name| _ = statuses.entry(name).or_default());
        for test in &report.tests {
            let status = test.verdict.own_failure.unwrap_or(test.status());
            statuses.entry(&test.name).or_default()[side] = Some(status);
        }
    }

    let mut groups = BTreeMap::<Role, [Vec<Labelled>; 2]>::new();
    for (side, folder) in folders.into_iter().enumerate() {
        for (role, file) in [built(folder)?, compiled(folder)?].into_iter().flatten() {
            groups.entry(role).or_default()[side].push(file);
        }
    }
    let groups = groups.into_iter().map(|(role, files)| {
        let is_complete = match role {
            Role::CompiledBy(test) => statuses.get(&*test).is_some_and(|both| gap(*both).is_none()),
            Role::Built { .. } => files[0].len() == files[1].len(),
        };
        Group { files, is_complete: is_complete && gpus[0] == gpus[1] }
    });
    let mut comparison = compare_groups(groups.collect())?;
    let gaps = statuses.iter().filter_map(|(name, both)| Some((gap(*both)?, *name)));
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

fn compiled(output: &Path) -> Result<Vec<(Role, Labelled)>> {
    let mut all = Vec::new();
    for folder in files::list(&output.join(KERNELS))?.iter().filter(|own| own.is_dir()) {
        let name = paths::name(folder);
        let record = files::optional(json::load_record::<Compiled>(&compiles_of(output, name)))?;
        let test = record.as_ref().map_or(name, |own| &own.test).to_owned();
        let variants = grouped(record.into_iter().flat_map(|own| own.objects));
        for path in files::list(folder)? {
            let known = variants.get(paths::name(&path)).cloned();
            for variant in known.unwrap_or_else(|| vec![Default::default()]) {
                let file = Labelled::new(&Path::new(KERNELS).join(name), path.clone());
                let file = Labelled { variant: Some(variant.into()), ..file };
                all.push((Role::CompiledBy(test.clone()), file));
            }
        }
    }
    Ok(all)
}

fn built(output: &Path) -> Result<Vec<(Role, Labelled)>> {
    let mut all = Vec::new();
    // Where a built folder keeps the build depends on where that lay to the source.
    let place =
        Built::open(output)?.and_then(|own| paths::confine(own.was_at.build_place?.0.as_ref()));
    let moved = place.map(|place| output.join(BUILT).join(place));
    let mut parts = [files::list(&output.join(BUILD))?, files::list(&output.join(BUILT))?].concat();
    parts.extend(moved.as_deref().map(files::list).transpose()?.unwrap_or_default());
    for part in parts.iter().filter(|own| own.is_dir() && !own.is_symlink()) {
        let name = paths::name(part);
        if name.starts_with("attempt-") {
            continue;
        }
        // A program's folder starts with its place among those that were chosen.
        let numbered = name.split_once('-').filter(|(number, _)| number.parse::<u32>().is_ok());
        let top = Path::new(BUILD).join(numbered.map_or(name, |(_, rest)| rest));
        let test = files::optional(files::read_text(&test_name_of(part), files::MEGABYTE))?;
        let inner = moved.as_ref().and_then(|moved| moved.strip_prefix(part).ok());
        let is_result = |(path, kind): &(PathBuf, FileType)| {
            *kind == FileType::File
                && inner.is_none_or(|inner| !path.starts_with(inner))
                && !path.iter().any(|part| part == "CMakeFiles")
        };
        for (path, _) in walk_all(part)?.into_iter().filter(is_result) {
            let file = Labelled::new(&top.join(&path), part.join(path));
            all.push((Role::Built { label: file.label.to_string(), test: test.clone() }, file));
        }
    }
    Ok(all)
}
