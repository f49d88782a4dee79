//! A root folder, or a tar archive of one, as a base of one layer.

use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::layers;
use super::oci::{Blob, OciDigest};
use crate::format::archive;
use crate::ship::item::{Data, Item, Kind};
use crate::ship::{Compression, tarball};
use crate::sys::files::{self, MEGABYTE};
use crate::sys::{Result, attributes, paths, walk};

const OF_A_LAYOUT: [&str; 4] = ["oci-layout", "index.json", "blobs", "manifest.json"];
const OF_A_ROOT: [&str; 6] = ["bin", "etc", "lib", "lib64", "sbin", "usr"];
/// How the names of extended attributes start that say nothing about a file in an image.
const OF_THIS_MACHINE: [&str; 4] =
    [attributes::LABEL, "trusted.overlay.", "user.overlay.", "user.stage."];
/// An archive that shows none of those names within this much is taken for a layout.
const PEEK_LIMIT: u64 = 64 * MEGABYTE;

/// Whether `path` is a root file system, and not an OCI layout.
pub fn is_root(path: &Path) -> Result<bool> {
    if path.is_dir() {
        let has =
            |names: &[&str]| names.iter().any(|name| path.join(name).symlink_metadata().is_ok());
        return Ok(has(&OF_A_ROOT) && !has(&OF_A_LAYOUT[..2]));
    }
    let mut archive =
        tar::Archive::new(archive::decompress(files::open(path)?.0)?.take(PEEK_LIMIT));
    // The limit cuts the stream short. Real damage is reported when the archive is read whole.
    let verdict = archive.entries()?.map_while(Result::ok).find_map(|entry| {
        let name = entry.path_bytes();
        let top = name.split(|byte| *byte == b'/').find(|part| !matches!(*part, b"" | b"."))?;
        let is_among = |names: &[&str]| names.iter().any(|name| name.as_bytes() == top);
        (is_among(&OF_A_ROOT) || is_among(&OF_A_LAYOUT)).then(|| is_among(&OF_A_ROOT))
    });
    Ok(verdict == Some(true))
}

/// Writes the layer to `file`. Returns it with the digest of its tar stream.
pub fn layer(root: &Path, compression: Compression, file: PathBuf) -> Result<(Blob, OciDigest)> {
    layers::write_blob(compression, file, |stream| {
        if root.is_dir() {
            return tarball::write(&items(root)?, 0, stream);
        }
        // The archive goes in byte for byte, and is read on the way so that the limits apply.
        let input = archive::decompress(files::open(root)?.0)?;
        archive::visit(Tee { input, copy: stream }, |_, _| Ok(()))?.require_end()
    })
}

struct Tee<'a> {
    input: Box<dyn Read>,
    copy: &'a mut dyn Write,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map(|()| count)
    }
}

/// Everything but devices, sockets and FIFOs, which the container's runtime makes, and what is
/// mounted on `/dev`, `/proc` and `/sys`.
fn items(root: &Path) -> Result<Vec<Item>> {
    let top = fs_err::metadata(root)?;
    // A root that was made without privileges belongs to its maker, where it means root.
    let owner = |id: u32, of_top: u32| if id == of_top { 0 } else { u64::from(id) };
    let is_kernels = |entry: &walkdir::DirEntry| {
        entry.depth() == 2
            && ["dev", "proc", "sys"].contains(&paths::name(paths::parent(entry.path())))
    };
    let mut items = Vec::new();
    let entries = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| !is_kernels(entry)) {
        let entry = entry.map_err(|error| walk::failure(root, error))?;
        if entry.depth() > walk::DEPTH_LIMIT || items.len() == walk::ENTRY_LIMIT {
            return Err(walk::too_large(root));
        }
        let (disk, metadata) = (entry.path(), fs_err::symlink_metadata(entry.path())?);
        let kind = match walk::FileType::from(entry.file_type()) {
            walk::FileType::Folder => Kind::Folder,
            walk::FileType::Link => Kind::Link(fs_err::read_link(disk)?),
            walk::FileType::File => Kind::File(Data::on_disk(disk, &metadata)),
            walk::FileType::Special => continue,
        };
        let path = disk.strip_prefix(root).unwrap_or(disk).into();
        let owner = (owner(metadata.uid(), top.uid()), owner(metadata.gid(), top.gid()));
        let mut attributes = attributes::extended(disk)?;
        attributes.retain(|name, _| {
            !OF_THIS_MACHINE.iter().any(|own| name.as_encoded_bytes().starts_with(own.as_bytes()))
        });
        items.push(Item { path, mode: metadata.mode() & 0o7777, owner, attributes, kind });
    }
    Ok(items)
}
