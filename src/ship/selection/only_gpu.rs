//! `--only-gpu`: dropping the files of other GPUs, and rewriting those that serve several.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indicatif::HumanBytes;
use rayon::prelude::*;

use super::trim;
use crate::inspect::verify::package_files;
use crate::model::gpu_code::{self, Depth, Entry, Form, Holder, Kind, Scope, Survey};
use crate::model::rocm::GpuTarget;
use crate::model::tree::Tree;
use crate::report::{Finding, RuleId, Severity};
use crate::ship::item;
use crate::sys::files::{self, Stamp};
use crate::sys::paths::{self, show};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result};

/// A copy that is this much longer than its code calls for gets a note. Alignment explains less.
const SLACK: u64 = 4 << 20;

/// Rewritten files go to `scratch`. Returns a note for each file that keeps code for other GPUs.
pub fn apply(tree: &mut Tree, gpus: &[GpuTarget], scratch: &Scratch) -> Result<Vec<Finding>> {
    let survey = Survey::of(tree, Scope::Everything);
    let (mut wanted, mut unwanted) = (HashSet::default(), HashMap::<&Path, u64>::default());
    // Each file once, whatever its names.
    let mut fat: BTreeMap<(u64, u64), (Vec<&Path>, u64)> = BTreeMap::new();
    let replaced = libraries_of_other_gpus(tree, &survey, gpus);
    unwanted.extend(replaced.iter().map(|library| (*library, 0)));
    for holder in survey.holders.iter().filter(|holder| !replaced.contains(&*holder.path)) {
        let (needed, surplus) = sort_entries(tree, holder, gpus);
        let files = needed.iter().filter_map(|entry| entry.file.as_deref());
        wanted.extend(files.flat_map(|file| trim::steps(tree, file)));
        let (in_other_files, own): (Vec<&Entry>, _) =
            surplus.into_iter().partition(|entry| entry.file.is_some());
        for entry in in_other_files {
            *unwanted.entry(entry.file.as_deref().unwrap_or(&holder.path)).or_default() +=
                entry.stored;
        }
        if !own.is_empty() {
            let metadata = fs_err::metadata(tree.disk(&holder.path))?;
            let (names, size) = fat.entry((metadata.dev(), metadata.ino())).or_default();
            names.push(&holder.path);
            *size = own.iter().fold(0, |sum: u64, entry| sum.saturating_add(entry.stored));
        }
    }

    let jobs: Vec<_> = fat.into_values().enumerate().collect();
    let results = jobs
        .par_iter()
        .with_max_len(1)
        .map(|(index, (names, surplus))| {
            rewrite(tree, names, *surplus, gpus, &scratch.join(index.to_string()))
        })
        .collect::<Result<Vec<_>>>();
    let mut notes = Vec::new();
    for Rewritten { copies, note } in results? {
        copies.iter().for_each(|(path, copy)| tree.replace_file(path, copy));
        notes.extend(note);
    }
    let kpack_users = survey.holders.iter().filter(|holder| matches!(holder.kind, Kind::Kpack(_)));
    let archives = BTreeSet::from_iter(
        kpack_users.flat_map(Holder::entries).filter_map(|entry| entry.file.as_deref()),
    );
    for archive in archives.into_iter().filter(|archive| wanted.contains(*archive)) {
        let note =
            |surplus: &u64| ships_whole(archive, *surplus, "kpack archives are not rewritten");
        notes.extend(unwanted.get(archive).map(note));
    }
    unwanted.retain(|path, _| !wanted.contains(*path));
    for path in BTreeSet::from_iter(unwanted.keys().copied()) {
        tracing::debug!("{} is for another GPU", show(path));
    }
    trim::retain(tree, |path, _| !unwanted.contains_key(path));
    notes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(notes)
}

/// Files such as `libx_gfx90a.so` for which each GPU has another, unless what stays names them.
fn libraries_of_other_gpus<'a>(
    tree: &Tree,
    survey: &'a Survey,
    gpus: &[GpuTarget],
) -> HashSet<&'a Path> {
    let is_replaced =
        |holder: &&Holder| gpus.iter().all(|gpu| survey.has_counterpart(tree, holder, gpu));
    let mut replaced: HashSet<&Path> =
        survey.holders.iter().filter(is_replaced).map(|holder| &*holder.path).collect();
    if replaced.is_empty() {
        return replaced;
    }
    let packages = package_files::read_all(tree);
    replaced.retain(|path| {
        let mut exports = packages.iter().filter(|file| file.exports_targets());
        !exports.any(|file| package_files::contains(&file.live, paths::name(path)))
    });
    loop {
        let staying = || tree.objects().filter(|object| !replaced.contains(object.path));
        let mut going = tree.objects().filter(|object| replaced.contains(object.path));
        match going.find(|library| staying().any(|user| user.elf.links(&library.name()))) {
            Some(linked) => replaced.remove(linked.path),
            None => return replaced,
        };
    }
}

/// The entries that the GPUs need, and the others.
fn sort_entries<'a>(
    tree: &Tree,
    holder: &'a Holder,
    gpus: &[GpuTarget],
) -> (Vec<&'a Entry>, Vec<&'a Entry>) {
    let is_optional = matches!(holder.kind, Kind::Kernels(_)) && !holder.needs_code();
    let (mut needed, mut surplus) = (Vec::new(), Vec::new());
    for unit in &holder.units {
        let chosen = if is_optional { Vec::new() } else { unit.needed(gpus) };
        let targets: HashSet<&str> = chosen.iter().map(|entry| entry.target.as_str()).collect();
        for entry in &unit.entries {
            let may_open = |gpu| entry.may_be_opened(tree, &holder.path, gpu);
            let stays = targets.contains(&*entry.target)
                || (unit.form == Form::Files && gpus.iter().any(may_open));
            if stays { needed.push(entry) } else { surplus.push(entry) }
        }
    }
    (needed, surplus)
}

struct Rewritten<'a> {
    /// Each name in the tree, with the file that replaces it.
    copies: Vec<(&'a Path, PathBuf)>,
    note: Option<Finding>,
}

fn rewrite<'a>(
    tree: &Tree,
    names: &[&'a Path],
    surplus: u64,
    gpus: &[GpuTarget],
    copy: &Path,
) -> Result<Rewritten<'a>> {
    let (path, disk) = (names[0], tree.disk(names[0]));
    let before = fs_err::metadata(&disk)?;
    let result = gpu_code::slim(&disk, copy, gpus);
    if Stamp::of(&fs_err::metadata(&disk)?) != Stamp::of(&before) {
        return Err(item::changed(&disk));
    }
    match result {
        Ok(()) => {}
        Err(gpu_code::Error::Io(error)) => {
            return Err(error.context(format!("cannot rewrite {}", show(path))));
        }
        Err(reason) => {
            files::remove(copy)?;
            return Ok(Rewritten {
                copies: Vec::new(),
                note: Some(ships_whole(path, surplus, &reason.to_string())),
            });
        }
    }
    let code = gpu_code::read(copy, Depth::Tables).map_err(Error::of)?;
    tracing::debug!("{} goes from {} to {} bytes", show(path), before.len(), code.size);
    let has_surplus = code.units.iter().any(|unit| unit.needed(gpus).len() < unit.entries.len());
    let is_compressed = code.entries().any(|entry| entry.compression.is_some());
    let is_long = !is_compressed && code.size > before.len().saturating_sub(surplus) + SLACK;
    let note = (has_surplus || is_long).then(|| {
        let detail = match has_surplus {
            true => "some of its code for other GPUs is outside .hip_fatbin, or compresses away",
            false => "its bundles cannot move, or it has no room for one more program header",
        };
        note(path, format!("{} shrank only in part", show(path))).detail(detail)
    });

    files::set_mode(copy, before.mode() & 0o777)?;
    let mut copies = vec![(path, copy.to_owned())];
    for (index, name) in names.iter().enumerate().skip(1) {
        let link = copy.with_extension(index.to_string());
        fs_err::hard_link(copy, &link)?;
        copies.push((name, link));
    }
    Ok(Rewritten { copies, note })
}

fn note(path: &Path, headline: String) -> Finding {
    Finding::new(RuleId::GpuTarget, Severity::Note, path, headline)
        .help("to make it smaller, build it for fewer GPUs")
}

fn ships_whole(path: &Path, surplus: u64, reason: &str) -> Finding {
    let headline =
        format!("{} ships whole, with {} for other GPUs", show(path), HumanBytes(surplus));
    note(path, headline).detail(reason)
}
