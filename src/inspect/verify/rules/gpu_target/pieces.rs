//! GPU code that a library keeps outside itself: in a kernel folder, or in kpack archives.

use std::path::PathBuf;

use crate::format::prose::some_of;
use crate::inspect::verify::rules::prelude::*;
use crate::model::gpu_code::{self, Archives, Holder, KernelFolder, Runtime, Survey};
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;

const ID: RuleId = RuleId::GpuTarget;

/// The libraries that work on no GPU, for want of their whole folder.
pub fn missing_folders(tree: &Tree) -> impl Iterator<Item = Draft> {
    let lost = KernelFolder::all(tree).into_iter().filter(|folder| folder.is_lost(tree));
    lost.map(|folder| {
        let severity = if folder.is_required() { Error } else { Warning };
        let place = show(folder.usual_place());
        Finding::of_file(ID, severity, &folder.library, "has no kernels for any GPU")
            .detail(format!("it loads them from {place}, which is missing"))
            .help(format!("install the package that has {place}"))
            .caused_by(Cause::Own(place))
    })
}

pub fn of_folder(
    tree: &Tree,
    holder: &Holder,
    folder: &KernelFolder,
    gpu: &GpuTarget,
) -> Option<Finding> {
    let (shown, unit) = (show(&holder.path), holder.units.first()?);
    let finding = |severity, extent: &str| {
        let rebuild = folder.option().map(|option| format!(", or build it with -D{option}={gpu}"));
        Finding::of_file(ID, severity, &folder.library, format!("{extent} kernels for {gpu}"))
            .help(format!("install the library's files for {gpu}{}", rebuild.unwrap_or_default()))
    };
    let target = match unit.chosen(gpu).first() {
        Some(entry) => entry.target.clone(),
        None if !folder.is_required() => gpu.to_string(),
        None => {
            let mut targets = unit.targets();
            targets.sort_by_key(|target| gpu_code::sort_key(target));
            return Some(finding(Error, "has no").detail(match targets.is_empty() {
                _ if folder.ways.is_empty() => {
                    format!("it loads them from {shown}, which is missing")
                }
                true => format!("{shown} has kernels for no GPU"),
                false => format!("{shown} has kernels for {}", some_of(targets, 30)),
            }));
        }
    };
    let gaps = match folder.gaps(tree, gpu, &target) {
        Ok(gaps) => gaps,
        Err(error) => return Some(finding(Error, "cannot list its").detail(error.message())),
    };
    let lines = gaps
        .iter()
        .map(|gap| format!("{} lacks {}, {}", show(&gap.folder), some_of(&gap.names, 3), gap.role));
    let severity = if gaps.iter().any(|gap| gap.is_vital) { Error } else { Warning };
    (!gaps.is_empty()).then(|| lines.fold(finding(severity, "lacks"), Finding::detail))
}

pub fn of_archives(
    tree: &Tree,
    holder: &Holder,
    archives: &Archives,
    gpu: &GpuTarget,
    survey: &Survey,
) -> Option<Finding> {
    let is_unread = |way: &PathBuf| {
        let real = tree.resolve(way).map(|(real, _)| real);
        survey.unread.iter().any(|(path, _)| real.as_ref() == Ok(path))
    };
    if archives.ways.iter().any(is_unread) {
        return None;
    }
    let places = archives.places(Some(gpu.processor())).join(" or ");
    let finding = missing_archive(holder, &format!("code for {gpu}"), &places);
    let Some(bare) = holder.units.iter().find(|unit| unit.chosen(gpu).is_empty()) else {
        return if holder.units.is_empty() {
            Some(finding)
        } else {
            shadowed(tree, holder, archives, gpu)
        };
    };
    let unseen = bare.entries.iter().filter(|entry| gpu.runs(&entry.target));
    let unseen = unseen.filter_map(|entry| {
        let (file, target) = (show(entry.file.as_ref()?), &entry.target);
        Some(format!("on {gpu}, HIP never asks for the {target} code in {file}"))
    });
    let has = match bare.targets() {
        targets if targets.is_empty() => "one of its bundles is in no archive".into(),
        targets => format!("it has code for {}", targets.join(", ")),
    };
    Some(unseen.fold(finding.detail(has), Finding::detail))
}

/// The archive that the loader opens first has only a part of the code.
fn shadowed(tree: &Tree, holder: &Holder, archives: &Archives, gpu: &GpuTarget) -> Option<Finding> {
    let (archive, target, lacking) = gpu.variants().iter().rev().find_map(|gpu| {
        let (archive, target) = archives.first_for(tree, gpu)?;
        let lacking = holder.units.iter().filter(|unit| {
            let mut entries = unit.entries.iter();
            !entries.any(|entry| entry.target == target && entry.file.as_ref() == Some(&archive))
        });
        let lacking = lacking.count();
        (lacking > 0).then_some((archive, target, lacking))
    })?;
    let (severity, loader) = match Runtime::of(tree).kpack_looks_on() {
        Some(true) => return None,
        Some(false) => (Error, "the tree's kpack library"),
        None => (Warning, "a kpack library as old as that of ROCm 7.14"),
    };
    let (archive, all) = (show(archive), holder.units.len());
    let finding = Finding::of_file(ID, severity, &holder.path, format!("lacks code on {target}"))
        .detail(format!("{archive} is opened first, and lacks {lacking} of its {all} bundles"))
        .detail(format!("{loader} does not go on to the archive that has them"))
        .help(format!("complete or remove {archive}, or stage a newer kpack library"));
    Some(finding)
}

pub fn missing_archive(holder: &Holder, what: &str, places: &str) -> Finding {
    Finding::of_file(ID, Error, &holder.path, format!("has no {what}"))
        .detail(format!("kpack has moved its code out, and the runtime looks for it in {places}"))
        .help(format!("install the package that has {places}"))
}
