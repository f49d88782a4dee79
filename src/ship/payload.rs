//! What is shipped of a tree: its entries, trimmed and stripped, with a manifest and SBOM to match.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rayon::prelude::*;

use super::edits::Edited;
use super::item::{Data, Item, Kind};
use super::sbom;
use super::selection::{Part, Refusal, Selection};
use super::strip::Strip;
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry, Mode};
use crate::model::elf::Arch;
use crate::model::gpu_code;
use crate::model::host::Host;
use crate::model::manifest::{self, Manifest};
use crate::model::tree::{Node, Tree};
use crate::report::Finding;
use crate::sys::{Error, Result, files, paths};

/// An empty folder passes every rule, and is never what was meant.
pub fn scan(prefix: &Path, arch: Arch) -> Result<Tree> {
    let tree = Tree::scan(prefix, arch)?;
    if tree.entries().next().is_none() {
        return Err(files::naming(prefix)(Error::new("the folder is empty")));
    }
    Ok(tree)
}

/// The bytes of a tree's files, before compression.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Sizes {
    pub whole: u64,
    pub shipped: u64,
}

pub struct Payload {
    /// `None` if all of the tree ships.
    pub part: Option<Part>,
    /// Measured if files are chosen by GPU or by application.
    pub sizes: Option<Sizes>,
    /// In byte order.
    pub items: Vec<Item>,
    /// The archive of what stripping has removed.
    pub debug_items: Vec<Item>,
    /// `None` for a tree that stage did not build, unless `--add` has brought something.
    pub manifest: Option<Manifest>,
    /// The components that `--add` has made.
    pub added: Vec<String>,
}

impl Payload {
    /// Lists what to ship, and reads only the files that it changes. It does not verify the whole.
    /// Rewritten files are kept in a new folder in `spare`.
    pub fn new(
        edited: &Edited,
        selection: &Selection,
        host: &Host,
        spare: &Path,
    ) -> Result<Self, Refusal> {
        let Edited { tree: whole, brought, options, .. } = edited;
        let mut manifest = Manifest::of(whole)?;
        let part = selection.apply(whole, brought, manifest.as_mut(), host, options, spare)?;
        let tree = part.as_ref().map_or(whole, |part| &part.tree);

        let entries: Vec<_> = tree.entries().collect();
        let prepared = entries
            .par_iter()
            .with_max_len(1)
            .map(|(path, node)| {
                Prepared::new(tree, path, node, selection.strip, manifest.is_some())
            })
            .collect::<Result<Vec<_>>>()?;
        let (mut items, mut debug_items) = (SortedItems::default(), SortedItems::default());
        for Prepared { item, debug_file, new_content } in prepared {
            if let (Some(manifest), Some(content)) = (&mut manifest, new_content)
                && let Some(entry) = manifest.entry(&item.path).cloned()
            {
                manifest.insert(Entry { content, ..entry });
            }
            items.add(item);
            debug_file.into_iter().for_each(|file| debug_items.add_unless_poorer(file));
        }
        if let Some(manifest) = &mut manifest {
            add_records(manifest, &mut items);
        }
        let (items, debug_items): (Vec<Item>, _) = (items.into(), debug_items.into());
        let sizes = selection
            .is_targeted()
            .then(|| Sizes { whole: gpu_code::table::tree_size(whole), shipped: size(&items) });
        let added = edited.added.iter().map(|own| own.component.clone()).collect();
        Ok(Self { part, sizes, items, debug_items, manifest, added })
    }

    /// Adds what only the check of the shipped part has found to the findings of the whole.
    pub fn add_findings(&self, findings: &mut Vec<Finding>) {
        findings.extend(self.part.iter().flat_map(|part| part.findings.iter().cloned()));
        findings.sort_by_key(|finding| finding.severity);
    }
}

/// A file with several names counts once.
fn size(items: &[Item]) -> u64 {
    let mut seen = foldhash::HashSet::default();
    let size = |item: &Item| match &item.kind {
        Kind::File(data) if data.shared.is_none_or(|file| seen.insert(file)) => data.size(),
        _ => 0,
    };
    items.iter().map(size).sum()
}

fn add_records(manifest: &mut Manifest, items: &mut SortedItems) {
    let bill = sbom::text(manifest);
    let (sha256, size) = (Digest::of(&bill), bill.len() as u64);
    let content = Content::File { sha256, size, mode: Mode::Plain };
    manifest.insert(Entry::new(sbom::PATH, content));
    items.add(Item::file(sbom::PATH, Data::new(bill)));
    items.add(Item::file(manifest::PATH, Data::new(manifest.text())));
}

/// One entry of the tree, ready to ship.
struct Prepared {
    item: Item,
    debug_file: Option<Item>,
    /// For the manifest, if the file has been stripped or rewritten.
    new_content: Option<Content>,
}

impl Prepared {
    fn new(
        tree: &Tree,
        path: &Path,
        node: &Node,
        strip: Strip,
        has_manifest: bool,
    ) -> Result<Self> {
        let disk = tree.disk(path);
        let metadata = fs_err::symlink_metadata(&disk)?;
        // A manifest knows two modes, so that a tree does not depend on the umask.
        let bits = metadata.mode() & 0o777;
        let mode = if has_manifest { Mode::of(bits).bits() } else { bits };
        let mut debug_file = None;
        let refuse = |cause: &str| Err(files::naming(&disk)(Error::new(cause)));
        let kind = match node {
            Node::Folder => Kind::Folder,
            Node::Link(target) => Kind::Link(target.clone()),
            Node::Special => return refuse("a device, FIFO or socket cannot be shipped"),
            Node::Unreadable(cause) => return refuse(cause),
            _ if metadata.len() > archive::FILE_LIMIT => {
                return refuse("exceeds the limit of 16 GiB");
            }
            // Only `Binary` is for our processor: GPU code objects are `Foreign`, bitcode `Plain`.
            Node::Binary(binary) if strip != Strip::None && binary.elf.is_ok() => {
                let mut data = Data::on_disk(&disk, &metadata);
                if let Some(stripped) = strip.apply(path, &disk, &data)? {
                    (data, debug_file) = (stripped.data, Some(stripped.debug_file));
                }
                Kind::File(data)
            }
            _ => Kind::File(Data::on_disk(&disk, &metadata)),
        };
        let is_changed = debug_file.is_some() || disk != tree.root.join(path);
        let new_content = match &kind {
            Kind::File(data) if is_changed && has_manifest => Some(Content::File {
                sha256: data.digest()?,
                size: data.size(),
                mode: Mode::of(mode),
            }),
            _ => None,
        };
        Ok(Self { item: Item::new(path, mode, kind), debug_file, new_content })
    }
}

/// Items in byte order, each with the folders above it.
#[derive(Default)]
pub struct SortedItems(BTreeMap<OsString, Item>);

impl SortedItems {
    pub fn add(&mut self, item: Item) {
        let folder = paths::parent(&item.path);
        if !folder.as_os_str().is_empty() && !self.0.contains_key(folder.as_os_str()) {
            self.add(Item::folder(folder));
        }
        self.0.insert(item.path.clone().into(), item);
    }

    /// Copies of a library share a build ID, and one of them may have been stripped before.
    fn add_unless_poorer(&mut self, file: Item) {
        let size = |item: &Item| if let Kind::File(data) = &item.kind { data.size() } else { 0 };
        if self.0.get(file.path.as_os_str()).is_none_or(|rival| size(rival) < size(&file)) {
            self.add(file);
        }
    }
}

impl From<SortedItems> for Vec<Item> {
    fn from(listing: SortedItems) -> Self {
        listing.0.into_values().collect()
    }
}
