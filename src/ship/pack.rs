//! `stage pack`: a verified tree as one archive, with its debug information in a second.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::item::{Item, Kind};
use super::payload::Payload;
use super::{Codec, Compression, Selection, Strip, place_outside, recorded_time, tarball};
use crate::digest::{Digest, Hashing};
use crate::host::Host;
use crate::report::{self, Finding};
use crate::sys::scratch::Scratch;
use crate::sys::{files, paths};
use crate::tree::Tree;
use crate::verify::{self, Options};

pub struct Request {
    pub prefix: PathBuf,
    pub output: PathBuf,
    /// By default beside `output`.
    pub debug_output: Option<PathBuf>,
    pub level: Option<u32>,
    pub selection: Selection,
    pub verify: Options,
}

#[derive(Serialize)]
pub struct Packed {
    pub findings: Vec<Finding>,
    /// `None` if the tree has failed.
    pub archive: Option<Archive>,
    pub debug_archive: Option<Archive>,
}

#[derive(Serialize)]
pub struct Archive {
    #[serde(serialize_with = "report::lossy")]
    pub path: PathBuf,
    pub sha256: Digest,
    pub size: u64,
    pub files: usize,
}

pub fn pack(request: &Request) -> io::Result<Packed> {
    let host = Host::new(None)?.with_library_path("");
    let tree = Tree::scan(&request.prefix, host.glibc.arch)?;
    let main = Draft::new(&tree.root, &request.output, request.level)?;
    let debug = match request.selection.strip {
        Strip::None => None,
        _ => {
            let name = request.debug_output.clone().unwrap_or_else(|| debug_name(&request.output));
            Some(Draft::new(&tree.root, &name, request.level)?)
        }
    };
    if debug.as_ref().is_some_and(|debug| debug.place == main.place) {
        return Err(files::naming(&main.name)(files::invalid("both archives have this name")));
    }

    // Checking and compressing overlap; the archives get their names only once the tree has passed.
    let has_failed = AtomicBool::new(false);
    let (mut findings, written) = std::thread::scope(|scope| {
        let checking = scope.spawn(|| {
            let findings = verify::verify_tree(&tree, &host, &request.verify);
            has_failed.store(report::fails(&findings, false), Ordering::Relaxed);
            findings
        });
        let written =
            Payload::new(&tree, request.selection, &host, &request.verify).and_then(|payload| {
                let main = main.write(&payload.items, &has_failed)?;
                let debug = debug.map(|draft| draft.write(&payload.debug_items, &has_failed));
                Ok((payload.findings, main, debug.transpose()?))
            });
        (checking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), written)
    });
    if !report::fails(&findings, false) {
        let (once_trimmed, main, debug) = written?;
        if once_trimmed.is_empty() {
            let debug_archive = debug.map(Written::publish).transpose()?;
            return Ok(Packed { findings, archive: Some(main.publish()?), debug_archive });
        }
        findings = once_trimmed;
    }
    Ok(Packed { findings, archive: None, debug_archive: None })
}

/// `rocm.debug.tar.zst` for `rocm.tar.zst`.
fn debug_name(output: &Path) -> PathBuf {
    let name = paths::bytes(output);
    let at = memchr::memmem::rfind(name, b".t").unwrap_or(name.len());
    paths::from_bytes(&[&name[..at], b".debug", &name[at..]].concat()).into()
}

/// An archive whose name has been checked.
pub(super) struct Draft {
    name: PathBuf,
    place: PathBuf,
    compression: Compression,
    time: u64,
}

/// A whole archive that has yet to get its name.
pub(super) struct Written {
    archive: Archive,
    place: PathBuf,
    file: NamedTempFile,
    _scratch: Scratch,
}

impl Draft {
    pub fn new(root: &Path, name: &Path, level: Option<u32>) -> io::Result<Self> {
        let compression = Compression::new(Codec::of_archive(name)?, level)?;
        let place = place_outside(root, name)?;
        if place.exists() && !place.is_file() {
            return Err(files::naming(name)(files::invalid("exists, and is not a regular file")));
        }
        Ok(Self { name: name.into(), place, compression, time: recorded_time()? })
    }

    pub fn write(self, items: &[Item], is_in_vain: &AtomicBool) -> io::Result<Written> {
        let scratch = Scratch::new(paths::parent(&self.place))?;
        let file = files::begin(&scratch.join("archive"))?;
        let mut output =
            Hashing::new(Output { file: file.as_file(), name: &self.name, is_in_vain });
        self.compression.write(&mut output, |stream| tarball::write(items, self.time, stream))?;
        let (_, sha256, size) = output.finish();
        let files = items.iter().filter(|item| matches!(item.kind, Kind::File(_))).count();
        let archive = Archive { path: self.name, sha256, size, files };
        Ok(Written { archive, place: self.place, file, _scratch: scratch })
    }
}

impl Written {
    pub fn publish(self) -> io::Result<Archive> {
        files::finish(self.file, &self.place, 0o644).map(|()| self.archive)
    }
}

struct Output<'a> {
    file: &'a std::fs::File,
    name: &'a Path,
    is_in_vain: &'a AtomicBool,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_in_vain.load(Ordering::Relaxed) {
            return Err(io::Error::other("the tree has failed"));
        }
        self.file.write(bytes).map_err(files::naming(self.name))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
