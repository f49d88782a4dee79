//! `stage targets`: which GPUs each part of a tree has code for, and what that code weighs.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::code::{Entry, Error, Fit};
use super::facts::{processor, sort_key};
use super::survey::{Holder, Kind, Scope, Survey};
use crate::model::elf::Arch;
use crate::model::rocm::GpuTarget;
use crate::model::tree::{Node, Tree};
use crate::report::lossy;
use crate::sys::Result;

#[derive(Serialize)]
pub struct Table {
    /// The size of all the tree's files.
    pub size: u64,
    /// The part of that which belongs to no GPU in particular.
    pub common: u64,
    pub gpus: Vec<Column>,
    pub code: Vec<Row>,
    pub not_checked: Vec<Unread>,
}

#[derive(Serialize)]
pub struct Column {
    pub gpu: GpuTarget,
    /// The code and data that this GPU uses, on disk.
    pub stored: u64,
    /// With the common part: about what `--only-gpu` ships.
    pub total: u64,
    /// Whether all that needs code for this GPU has it.
    pub is_complete: bool,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub kind: &'static str,
    /// The number of bundles, or of other units from which the runtime chooses.
    pub units: usize,
    /// By the exact target of the code.
    pub targets: BTreeMap<String, Size>,
    /// What each GPU of the table would use. One that finds nothing is absent.
    pub gpus: BTreeMap<GpuTarget, Cell>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Size {
    /// Unbundled and decompressed.
    pub bytes: u64,
    /// On disk. Code that is compressed together shares the bytes by its sizes.
    pub stored: u64,
}

#[derive(Serialize)]
pub struct Cell {
    #[serde(flatten)]
    pub size: Size,
    /// The most distant kind of code that is used.
    pub fit: Fit,
    /// False if only some of the units have code for the GPU.
    pub is_complete: bool,
}

#[derive(Serialize)]
pub struct Unread {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub reason: String,
    pub is_corrupt: bool,
}

impl Size {
    fn add(&mut self, entry: &Entry) {
        self.bytes = self.bytes.saturating_add(entry.size);
        self.stored = self.stored.saturating_add(entry.stored);
    }
}

/// With no `gpus`, the table has every processor that the tree has code for.
pub fn table(prefix: &Path, gpus: &[GpuTarget]) -> Result<Table> {
    let tree = Tree::scan(prefix, Arch::NATIVE)?;
    let Survey { mut holders, unread } = Survey::of(&tree, Scope::Everything);
    // The copies of a library share a kernel folder, and the names of a hard link one file.
    let mut seen = HashSet::default();
    holders.retain(|holder| {
        let is_optional = matches!(&holder.kind, Kind::Kernels(folder) if !folder.is_required());
        let file = identity(&tree, &holder.path).map(|(identity, _)| identity);
        (!is_optional || holder.entries().next().is_some())
            && seen.insert((kind_name(&holder.kind), file.ok_or_else(|| holder.path.clone())))
    });
    let gpus = if gpus.is_empty() { processors(&holders) } else { gpus.to_vec() };
    let code: Vec<Row> = holders.iter().map(|holder| row(holder, &gpus)).collect();

    let size = tree_size(&tree);
    let all_targets = code.iter().flat_map(|row| row.targets.values());
    let common = all_targets.fold(size, |rest, size| rest.saturating_sub(size.stored));
    let column = |gpu: GpuTarget| {
        let cells = code.iter().filter_map(|row| row.gpus.get(&gpu));
        let stored = cells.fold(0, |sum: u64, cell| sum.saturating_add(cell.size.stored));
        let is_complete = holders.iter().zip(&code).all(|(holder, row)| {
            !holder.needs_code() || row.gpus.get(&gpu).is_some_and(|cell| cell.is_complete)
        });
        Column { gpu, stored, total: common.saturating_add(stored), is_complete }
    };
    let gpus = gpus.into_iter().map(column).collect();
    let not_checked = unread.into_iter().map(|(path, error)| Unread {
        path,
        reason: error.to_string(),
        is_corrupt: !matches!(error, Error::Unsupported(_)),
    });
    let closed = tree.entries().filter_map(|(path, node)| {
        let Node::Unreadable(cause) = node else { return None };
        Some(Unread { path: path.into(), reason: cause.clone(), is_corrupt: false })
    });
    Ok(Table { size, common, gpus, code, not_checked: not_checked.chain(closed).collect() })
}

/// The device and inode of an entry, and its size.
fn identity(tree: &Tree, path: &Path) -> Option<((u64, u64), u64)> {
    let metadata = tree.disk(path).symlink_metadata().ok()?;
    Some(((metadata.dev(), metadata.ino()), metadata.len()))
}

/// The bytes of a tree's files. One with several names counts once.
pub fn tree_size(tree: &Tree) -> u64 {
    let files = tree.entries().filter(|(_, node)| node.is_file());
    let sizes: HashMap<_, _> = files.filter_map(|(path, _)| identity(tree, path)).collect();
    sizes.values().sum()
}

fn processors(holders: &[Holder]) -> Vec<GpuTarget> {
    let entries = holders.iter().flat_map(Holder::entries);
    let names = BTreeSet::from_iter(entries.map(|entry| sort_key(processor(&entry.target))));
    names.into_iter().map(|(.., name)| GpuTarget::of_code(name)).collect()
}

fn kind_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::FatBinary => "fat-binary",
        Kind::Kpack(_) => "kpack",
        Kind::File | Kind::SharedKernels => "file",
        Kind::Alternatives => "loose-files",
        Kind::Kernels(_) => "kernel-folder",
    }
}

fn row(holder: &Holder, gpus: &[GpuTarget]) -> Row {
    let mut targets: BTreeMap<String, Size> = BTreeMap::new();
    for entry in holder.entries() {
        targets.entry(entry.target.clone()).or_default().add(entry);
    }
    let cell = |gpu: &GpuTarget| {
        let chosen: Vec<Vec<&Entry>> = holder.units.iter().map(|unit| unit.chosen(gpu)).collect();
        let mut size = Size::default();
        chosen.iter().flatten().for_each(|entry| size.add(entry));
        let fit = chosen.iter().flatten().map(|entry| entry.fit()).max()?;
        let is_complete = chosen.iter().all(|entries| !entries.is_empty());
        Some((gpu.clone(), Cell { size, fit, is_complete }))
    };
    Row {
        path: holder.path.clone(),
        kind: kind_name(&holder.kind),
        units: holder.units.len(),
        targets,
        gpus: gpus.iter().filter_map(cell).collect(),
    }
}
