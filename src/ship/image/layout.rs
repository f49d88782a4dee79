//! Writing an image to disk: an OCI layout, or an archive of one that `docker load` reads too.

use std::path::Path;

use foldhash::HashSet;
use serde_json::json;

use super::oci::{self, Blob, Descriptor, Image, Index, Manifest, OciDigest};
use super::reference::Reference;
use crate::format::digest::Digest;
use crate::format::json;
use crate::format::oci::layout::{INDEX_FILE, MARKER_FILE, read_index};
use crate::ship::item::{Data, Item};
use crate::ship::payload::SortedItems;
use crate::sys::scratch::{Lock, Scratch};
use crate::sys::{Error, Result, files, paths};

const MARKER: &str = r#"{"imageLayoutVersion":"1.0.0"}"#;

/// Refuses a place that holds something other than a layout.
pub fn check_output(folder: &Path) -> Result<()> {
    let is_unfinished =
        |entry: &std::path::PathBuf| paths::name(entry).starts_with(files::UNFINISHED);
    let is_empty = folder.is_dir() && files::list(folder)?.iter().all(is_unfinished);
    if !folder.exists() || is_empty || folder.join(MARKER_FILE).is_file() {
        return Ok(());
    }
    Err(files::naming(folder)(Error::new("it exists, and is not an OCI layout")))
}

fn entry(image: &Image, name: &Reference) -> Descriptor {
    image.manifest.descriptor.clone().annotated(oci::TAG, &name.version())
}

/// Adds the image to the layout `folder`, in place of one with the same tag.
///
/// A new layout is made aside and then renamed. An old one changes when its index does.
pub fn write(image: &Image, name: &Reference, folder: &Path, scratch: &Scratch) -> Result<()> {
    if !folder.exists() {
        let spare = scratch.join("layout");
        add(image, name, &spare, scratch)?;
        // Another run may have made the layout meanwhile.
        if fs_err::rename(spare, folder).is_ok() {
            return Ok(());
        }
    }
    check_output(folder)?;
    let _lock = Lock::exclusive(folder, || ())?;
    add(image, name, folder, scratch)
}

fn add(image: &Image, name: &Reference, folder: &Path, scratch: &Scratch) -> Result<()> {
    let mut index = match folder.join(INDEX_FILE).exists() {
        true => read_index(folder).map_err(files::naming(folder))?,
        false => Index::of(Vec::new()),
    };
    files::replace(&folder.join(MARKER_FILE), MARKER.as_bytes(), 0o644)?;
    image.blobs().try_for_each(|blob| put(blob, folder, scratch))?;
    let new = entry(image, name);
    let (replaced, mut kept): (Vec<_>, Vec<_>) =
        index.manifests.into_iter().flatten().partition(|old| old.tag() == new.tag());
    kept.push(new);
    // A layout that CI writes on every run would otherwise grow by a tree each time.
    let orphans = Option::zip(reached(&replaced, folder), reached(&kept, folder))
        .map_or_else(HashSet::default, |(old, live)| &old - &live);
    index.manifests = Some(kept);
    json::save(&folder.join(INDEX_FILE), &index)?;
    orphans.iter().try_for_each(|blob| files::remove(&folder.join(blob.path())))
}

/// Every blob that these entries lead to. `None` if one of them cannot be understood.
fn reached(entries: &[Descriptor], folder: &Path) -> Option<HashSet<OciDigest>> {
    let (mut found, mut documents) = (HashSet::default(), entries.to_vec());
    let mut leaves = Vec::new();
    while let Some(Descriptor { digest, .. }) = documents.pop() {
        if !found.insert(digest) {
            continue;
        }
        let bytes = files::read(&folder.join(digest.path()), oci::DOCUMENT_LIMIT).ok()?;
        match serde_json::from_slice(&bytes) {
            Ok(Manifest { config, layers, .. }) => {
                leaves.extend(layers.into_iter().chain([config]))
            }
            Err(_) => documents.extend(serde_json::from_slice::<Index>(&bytes).ok()?.manifests?),
        }
    }
    found.extend(leaves.iter().map(|leaf| leaf.digest));
    Some(found)
}

fn put(Blob { descriptor, file }: &Blob, folder: &Path, scratch: &Scratch) -> Result<()> {
    let place = folder.join(descriptor.digest.path());
    fs_err::create_dir_all(paths::parent(&place))?;
    // A base's own files are copied: a hard link would let an edit to one layout corrupt another.
    let is_own = file.starts_with(scratch.join("")) && !file.is_symlink();
    let is_linked = is_own && std::fs::hard_link(file, &place).is_ok();
    if is_linked || Digest::of_file(&place).is_ok_and(|found| found == descriptor.digest.0) {
        return Ok(());
    }
    let copy = files::begin(&place)?;
    files::copy(file, copy.path(), 0o644)?;
    files::finish(copy, &place, 0o644)
}

/// The entries of an archive. Older Docker reads `manifest.json`; podman and containerd, the layout.
pub fn archive_items(image: &Image, name: &Reference) -> Result<Vec<Item>> {
    let mut items = SortedItems::default();
    for Blob { descriptor, file } in image.blobs() {
        let data = Data::on_disk(file, &fs_err::metadata(file)?);
        items.add(Item::file(descriptor.digest.path(), data));
    }
    let path = |blob: &Blob| blob.descriptor.digest.path();
    let for_docker = json!([{
        "Config": path(&image.config),
        "RepoTags": [name.to_string()],
        "Layers": image.layers.iter().map(path).collect::<Vec<_>>(),
    }]);
    let index = Index::of(vec![
        entry(image, name).annotated("io.containerd.image.name", &name.to_string()),
    ]);
    items.add(Item::file("manifest.json", Data::new(json::compact(&for_docker))));
    items.add(Item::file(INDEX_FILE, Data::new(json::compact(&index))));
    items.add(Item::file(MARKER_FILE, Data::new(MARKER)));
    Ok(items.into())
}
