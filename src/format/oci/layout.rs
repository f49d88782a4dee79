//! Reading an OCI layout. Every blob is checked against its digest.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashSet;

use super::documents::{ARCHITECTURE, Blob, DOCUMENT_LIMIT, Descriptor, Index, Manifest, parse};
use crate::format::prose::some_of;
use crate::sys::paths::show;
use crate::sys::{Error, Result, files};

pub const INDEX_FILE: &str = "index.json";
pub const MARKER_FILE: &str = "oci-layout";
/// BuildKit lists an image's attestations beside it, for this platform.
const NO_PLATFORM: &str = "unknown/unknown";

/// Also true of a layout that has lost a part, which must not pass for a folder of data.
pub fn is_one(folder: &Path) -> bool {
    let has = |name| folder.join(name).exists();
    has(MARKER_FILE) || (has(INDEX_FILE) && has("blobs/sha256"))
}

pub fn read_index(folder: &Path) -> Result<Index> {
    let bytes = files::optional(files::read(&folder.join(INDEX_FILE), DOCUMENT_LIMIT))?;
    let bytes =
        bytes.ok_or_else(|| Error::new(format!("not an OCI layout: it has no {INDEX_FILE}")))?;
    parse(INDEX_FILE, &bytes)
}

pub fn blob(folder: &Path, wanted: &Descriptor) -> Result<Blob> {
    let found = files::optional(Blob::checked(wanted, folder.join(wanted.digest.path())))?;
    found.ok_or_else(|| Error::new(format!("the blob {} is missing", wanted.digest)))
}

pub fn document(folder: &Path, wanted: &Descriptor) -> Result<Vec<u8>> {
    wanted.check_document_size()?;
    files::read(&blob(folder, wanted)?.file, DOCUMENT_LIMIT)
}

pub struct Chosen {
    pub manifest: Manifest,
    /// Those of the images that were passed over.
    pub other_platforms: BTreeSet<String>,
}

/// The one image for this machine, among all or among those that `name`, a tag or a digest, leads
/// to. Of several none is taken, since a verdict on one would be read as a verdict on all.
pub fn only_image(folder: &Path, name: Option<&str>) -> Result<Chosen> {
    let top = read_index(folder)?.manifests.unwrap_or_default();
    let tags = some_of(top.iter().filter_map(Descriptor::tag).map(show), 10);
    let is_named = |own: &Descriptor| {
        name.is_none_or(|name| own.tag() == Some(name) || own.digest.to_string() == name)
    };
    // Each entry, with whether it or an index above it has the name.
    let mut left: Vec<_> = top.into_iter().map(|own| (own, false)).collect();
    let (mut images, mut seen) = (Vec::new(), HashSet::default());
    let mut other_platforms = BTreeSet::new();
    while let Some((own, is_below_name)) = left.pop() {
        let is_wanted = is_below_name || is_named(&own);
        let may_lead_to_it = name.is_some_and(|name| name.starts_with("sha256:"));
        if !own.suits_this_machine() {
            other_platforms.extend(own.platform().filter(|own| is_wanted && own != NO_PLATFORM));
        } else if (is_wanted || may_lead_to_it) && seen.insert((own.digest, is_wanted)) {
            let bytes = document(folder, &own)?;
            match parse::<Index>("its manifest", &bytes)?.manifests {
                Some(below) => left.extend(below.into_iter().map(|own| (own, is_wanted))),
                None => images.extend(is_wanted.then_some((own, bytes))),
            }
        }
    }
    match (&images[..], name) {
        ([(_, bytes)], _) => {
            Ok(Chosen { manifest: parse("its manifest", bytes)?, other_platforms })
        }
        ([], Some(name)) if other_platforms.is_empty() => Err(Error::new(format!(
            "it has no image tagged `{}`; its tags are: {tags}",
            show(name)
        ))),
        ([], _) => Err(Error::new(format!("it has no image for linux/{ARCHITECTURE}"))),
        (several, _) => {
            let is_unique = |tag: &&str| {
                several.iter().filter(|(other, _)| other.tag() == Some(*tag)).count() == 1
            };
            let names = several.iter().rev().map(|(own, _)| {
                own.tag().filter(is_unique).map_or_else(|| own.digest.to_string(), show)
            });
            let cause = format!("it holds {} images: {}", several.len(), some_of(names, 10));
            Err(Error::new(cause).help("name one, as PATH:TAG or PATH:sha256:DIGEST"))
        }
    }
}
