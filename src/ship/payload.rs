//! What is shipped of a tree: its entries, trimmed and stripped, with a manifest and SBOM to match.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rayon::prelude::*;

use super::item::{Data, Item, Kind};
use super::{Strip, runtime_only, sbom};
use crate::format::archive;
use crate::format::digest::Digest;
use crate::format::listing::{Content, Entry, Mode};
use crate::format::report::{self, Finding, RuleId, Severity};
use crate::inspect::verify::{self, Options};
use crate::model::host::Host;
use crate::model::manifest::{self, Exception, Manifest};
use crate::model::tree::{Node, Tree};
use crate::sys::{Error, Result, files, paths};

/// What to leave out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection {
    pub strip: Strip,
    pub is_runtime_only: bool,
}

pub struct Payload {
    /// In byte order.
    pub items: Vec<Item>,
    /// The archive of what stripping has removed.
    pub debug_items: Vec<Item>,
    /// `None` for a tree that stage did not build, to which nothing is added.
    pub manifest: Option<Manifest>,
}

pub enum Refusal {
    /// What is wrong with the tree without the files that the selection leaves out.
    OnceTrimmed(Vec<Finding>),
    Io(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Io(error)
    }
}

impl Payload {
    /// Lists what to ship, and reads only the files that it strips. It does not verify the whole.
    pub fn new(
        whole: &Tree,
        selection: Selection,
        host: &Host,
        options: &Options,
    ) -> Result<Self, Refusal> {
        let mut manifest = Manifest::read(&whole.root)?;
        if let Some(manifest) = &mut manifest {
            manifest.policy = options.policy_over(std::mem::take(&mut manifest.policy));
        }
        let mut trimmed = None;
        if selection.is_runtime_only {
            let tree = trimmed.insert(Tree::scan(&whole.root, whole.arch)?);
            runtime_only::trim(tree);
            let options = Options { ignore: vec![RuleId::Manifest], ..options.clone() };
            let findings = verify::verify_tree(tree, host, &options);
            if report::fails(&findings, false) {
                let errors = findings.into_iter().filter(|own| own.severity == Severity::Error);
                let explain = |error: Finding| {
                    error.detail("this is without what `--only runtime` leaves out")
                };
                return Err(Refusal::OnceTrimmed(errors.map(explain).collect()));
            }
            if let Some(manifest) = &mut manifest {
                manifest.files.retain(|entry| tree.node(&entry.path).is_some());
                manifest.policy.exceptions.retain(|exception| !is_unused(exception, &findings));
            }
        }
        let tree = trimmed.as_ref().unwrap_or(whole);

        let entries: Vec<_> = tree.entries().collect();
        let read: Vec<Read> = (entries.par_iter().with_max_len(16))
            .map(|(path, node)| Read::new(tree, path, node, selection.strip, manifest.is_some()))
            .collect::<Result<_>>()?;
        let (mut items, mut debug_items) = (Listing::default(), Listing::default());
        for Read { item, debug_file, new_content } in read {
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
        Ok(Self { items: items.into(), debug_items: debug_items.into(), manifest })
    }
}

/// An exception for a file that is left out would be a warning wherever the tree is unpacked.
fn is_unused(Exception { rule, path, .. }: &Exception, findings: &[Finding]) -> bool {
    let subject = format!(" {rule} at {path} ");
    let mut reports = findings.iter().filter(|finding| finding.rule == "unused-exception");
    reports.any(|finding| finding.headline().contains(&subject))
}

fn add_records(manifest: &mut Manifest, items: &mut Listing) {
    let bill = sbom::text(manifest);
    let (sha256, size) = (Digest::of(&bill), bill.len() as u64);
    let content = Content::File { sha256, size, mode: Mode::Plain };
    manifest.insert(Entry { path: sbom::PATH.into(), component: String::new(), content });
    items.add(Item::file(sbom::PATH, Data::new(bill)));
    items.add(Item::file(manifest::PATH, Data::new(manifest.text())));
}

/// One entry of the tree, ready to ship.
struct Read {
    item: Item,
    debug_file: Option<Item>,
    /// For the manifest, if stripping has changed the file.
    new_content: Option<Content>,
}

impl Read {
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
        let (mut debug_file, mut new_content) = (None, None);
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
                    if has_manifest {
                        let (sha256, size) = (data.digest()?, data.size());
                        new_content = Some(Content::File { sha256, size, mode: Mode::of(mode) });
                    }
                }
                Kind::File(data)
            }
            _ => Kind::File(Data::on_disk(&disk, &metadata)),
        };
        Ok(Self { item: Item::new(path, mode, kind), debug_file, new_content })
    }
}

/// Items in byte order, each with the folders above it.
#[derive(Default)]
pub struct Listing(BTreeMap<OsString, Item>);

impl Listing {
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

impl From<Listing> for Vec<Item> {
    fn from(listing: Listing) -> Self {
        listing.0.into_values().collect()
    }
}
