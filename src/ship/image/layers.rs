//! One layer for each component. A layer holds nothing that another component can change.

use std::io::Write;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::oci::{self, Blob, Descriptor, OciDigest};
use crate::format::digest::{Hashed, Hashing};
use crate::format::listing::Content;
use crate::format::oci::rootfs::{RootFs, WHITEOUT};
use crate::model::{manifest, rocm};
use crate::ship::item::{Data, Item};
use crate::ship::payload::{Payload, SortedItems};
use crate::ship::{Compression, tarball};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

/// Docker stacks about 125 layers at most.
pub const LAYER_LIMIT: usize = 120;
/// An addition of this size is worth keeping from being pushed again when another changes.
const LARGE_ADDITION: u64 = 32 * files::MEGABYTE;
const COMPONENT: &str = "rocm-stage.component";

/// Where the tree goes in an image.
pub struct Destination {
    /// Absolute, with no link in it.
    real: PathBuf,
    above: Vec<Item>,
    /// Whether the base has an earlier tree there, which must not show through.
    replaces: bool,
}

impl Destination {
    /// Checks that the tree may go at `wanted`, and removes what it replaces from `base`.
    pub fn claim(wanted: &Path, base: &mut RootFs) -> Result<Self> {
        let refuse = |cause: &str| Error::new(format!("--at {}: {cause}", show(wanted)));
        let real =
            base.real(wanted)?.ok_or_else(|| refuse("the tree needs a folder of its own"))?;
        let replaces = base.is_taken(&real);
        let is_a_rocm = paths::parent(wanted) == Path::new("/opt") && rocm::is_under_opt(wanted);
        if replaces && !is_a_rocm && !base.has(&real.join(manifest::PATH)) {
            return Err(refuse(
                "the base has other files there; the tree needs a folder of its own",
            ));
        }
        base.clear(&real);
        Ok(Self { above: folders_above(base, &real), real, replaces })
    }

    /// Moves items from the top of the tree to their place, below the folders that lead there.
    fn move_here(&self, items: Vec<Item>) -> Vec<Item> {
        let top = self.real.strip_prefix("/").unwrap_or(&self.real);
        let moved = items.into_iter().map(|item| Item { path: top.join(&item.path), ..item });
        self.above.iter().cloned().chain([Item::folder(top)]).chain(moved).collect()
    }

    fn whiteout(&self) -> Vec<Item> {
        let mut name = std::ffi::OsString::from(WHITEOUT);
        name.push(self.real.file_name().unwrap_or_default());
        let path = self.real.strip_prefix("/").unwrap_or(&self.real).with_file_name(name);
        self.above.iter().cloned().chain([Item::file(path, Data::new(""))]).collect()
    }
}

/// The folders above `path`, as a layer must repeat them to leave their owners and modes alone.
fn folders_above(base: &RootFs, path: &Path) -> Vec<Item> {
    let as_item = |folder: &Path| {
        let item =
            Item::folder(folder.strip_prefix("/").ok().filter(|own| own.file_name().is_some())?);
        let (mode, owner) = base.folder(folder).unwrap_or((item.mode, item.owner));
        Some(Item { mode, owner, ..item })
    };
    let mut folders: Vec<Item> = path.ancestors().skip(1).filter_map(as_item).collect();
    folders.reverse();
    folders
}

pub struct Layer {
    pub name: String,
    items: Vec<Item>,
}

/// The additions that share the last layer, which changes whenever any of them does.
fn riders(payload: &Payload) -> Vec<&str> {
    let size = |name: &str| -> u64 {
        let entries = payload.manifest.iter().flat_map(|manifest| &manifest.files);
        let sizes = entries.filter_map(|entry| match entry.content {
            Content::File { size, .. } if entry.component == name => Some(size),
            _ => None,
        });
        sizes.sum()
    };
    let added = payload.added.iter().map(String::as_str);
    added.filter(|name| payload.added.len() == 1 || size(name) < LARGE_ADDITION).collect()
}

/// In build order, so the layers that change least come first. The manifest and SBOM come last.
pub fn split(payload: &Payload, place: &Destination, layers_below: usize) -> Result<Vec<Layer>> {
    let components = payload.manifest.iter().flat_map(|manifest| &manifest.components);
    let room = LAYER_LIMIT.saturating_sub(layers_below + 2);
    let (all, riders) = (components.map(|own| own.name.as_str()), riders(payload));
    let mut names: Vec<&str> = all.filter(|name| !riders.contains(name)).take(room).collect();
    let positions: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    let last = [&riders[..], &["manifest and SBOM"]].concat().join(", ");
    names.push(if payload.manifest.is_some() { &last } else { "prefix" });

    let mut listings: Vec<SortedItems> = names.iter().map(|_| SortedItems::default()).collect();
    let full: HashSet<&Path> = payload.items.iter().map(|item| paths::parent(&item.path)).collect();
    for item in &payload.items {
        if item
            .path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(WHITEOUT.as_bytes()))
        {
            let cause = format!("an image cannot hold a name that starts with {WHITEOUT}");
            return Err(files::naming(&item.path)(Error::new(cause)));
        }
        // Components share folders, so each layer brings those above its own entries.
        if payload.manifest.is_some() && item.is_folder() && full.contains(item.path.as_path()) {
            continue;
        }
        let entry = payload.manifest.as_ref().and_then(|manifest| manifest.entry(&item.path));
        let own = entry.and_then(|entry| positions.get(entry.component.as_str()));
        listings[*own.unwrap_or(&(names.len() - 1))].add(item.clone());
    }

    let removal = place.replaces.then(|| Layer { name: "removal".into(), items: place.whiteout() });
    let filled = names.into_iter().zip(listings.into_iter().map(Vec::from));
    let layers = (filled.filter(|(_, items)| !items.is_empty()))
        .map(|(name, items)| Layer { name: name.into(), items: place.move_here(items) });
    Ok(removal.into_iter().chain(layers).collect())
}

impl Layer {
    /// Returns the blob, and the digest of the tar stream in it.
    pub fn write(&self, compression: Compression, file: PathBuf) -> Result<(Blob, OciDigest)> {
        // Not SOURCE_DATE_EPOCH, which moves with each commit and would change every layer.
        let (mut blob, uncompressed) =
            write_blob(compression, file, |stream| tarball::write(&self.items, 0, stream))?;
        blob.descriptor = blob.descriptor.annotated(COMPONENT, &self.name);
        Ok((blob, uncompressed))
    }
}

/// Compresses the tar stream that `fill` writes. Returns the blob, and the digest of that stream.
pub fn write_blob(
    compression: Compression,
    file: PathBuf,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<(Blob, OciDigest)> {
    let mut output = Hashing::new(fs_err::File::create(&file)?);
    let uncompressed = compression.write(&mut output, |stream| {
        let mut stream = Hashing::new(stream);
        fill(&mut stream).map(|()| stream.finish().digest)
    })?;
    let Hashed { digest, size } = output.finish();
    let descriptor = Descriptor::new(oci::layer_type(compression.codec), digest, size);
    Ok((Blob { descriptor, file }, OciDigest(uncompressed)))
}
