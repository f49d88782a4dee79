//! An archive that is written to a temporary file, and renamed when it is complete.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::compress::{Codec, Compression};
use super::item::{Item, Kind};
use super::tarball;
use crate::format::digest::{Digest, Hashed, Hashing};
use crate::report;
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result, environment, files, paths};

/// The last second of the year 9999, where the date format of an image ends.
const LATEST_TIME: u64 = 253_402_300_799;

/// The time to record, in seconds: `SOURCE_DATE_EPOCH`, or else zero. Never the clock's.
pub fn recorded_time() -> Result<u64> {
    let Some(text) = environment::setting("SOURCE_DATE_EPOCH") else { return Ok(0) };
    text.parse().ok().filter(|time| *time <= LATEST_TIME).ok_or_else(|| {
        let text = paths::show(&text);
        Error::new(format!("SOURCE_DATE_EPOCH is `{text}`, not a number of seconds since 1970"))
    })
}

/// Where an output will really be. One inside the tree would become a part of what is shipped.
pub fn place_outside(tree: &Path, output: &Path) -> Result<PathBuf> {
    let real = files::real_path(output)?;
    if real.starts_with(tree) {
        return Err(files::naming(output)(Error::new("the output must be outside the prefix")));
    }
    Ok(real)
}

/// An archive whose name has been checked.
pub struct Draft {
    name: PathBuf,
    place: PathBuf,
    compression: Compression,
    time: u64,
}

/// A complete archive that has not been renamed yet.
pub struct Written {
    archive: Archive,
    place: PathBuf,
    file: NamedTempFile,
    _scratch: Scratch,
}

#[derive(Serialize)]
pub struct Archive {
    #[serde(serialize_with = "report::lossy")]
    pub path: PathBuf,
    pub sha256: Digest,
    pub size: u64,
    pub files: usize,
}

impl Draft {
    pub fn new(tree: &Path, name: &Path, level: Option<u32>) -> Result<Self> {
        let compression = Compression::new(Codec::of_archive(name)?, level)?;
        let place = place_outside(tree, name)?;
        if place.exists() && !place.is_file() {
            return Err(files::naming(name)(Error::new("exists, and is not a regular file")));
        }
        Ok(Self { name: name.into(), place, compression, time: recorded_time()? })
    }

    /// The real folder that it goes to.
    pub fn folder(&self) -> &Path {
        paths::parent(&self.place)
    }

    pub fn check_differs(&self, other: Option<&Self>) -> Result<()> {
        match other.is_some_and(|other| other.place == self.place) {
            true => Err(files::naming(&self.name)(Error::new("both archives have this name"))),
            false => Ok(()),
        }
    }

    pub fn write(self, items: &[Item]) -> Result<Written> {
        self.write_while(items, &|| true)
    }

    /// Gives up as soon as the archive is no longer wanted.
    pub fn write_while(self, items: &[Item], is_wanted: &dyn Fn() -> bool) -> Result<Written> {
        let scratch = Scratch::new(paths::parent(&self.place))?;
        let file = files::begin(&scratch.join("archive"))?;
        let mut output = Hashing::new(Sink { file: file.as_file(), name: &self.name, is_wanted });
        self.compression.write(&mut output, |stream| tarball::write(items, self.time, stream))?;
        let Hashed { digest: sha256, size } = output.finish();
        let files = items.iter().filter(|item| matches!(item.kind, Kind::File(_))).count();
        let archive = Archive { path: self.name, sha256, size, files };
        Ok(Written { archive, place: self.place, file, _scratch: scratch })
    }
}

impl Written {
    pub fn publish(self) -> Result<Archive> {
        files::finish(self.file, &self.place, 0o644).map(|()| self.archive)
    }
}

struct Sink<'a> {
    file: &'a File,
    name: &'a Path,
    is_wanted: &'a dyn Fn() -> bool,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !(self.is_wanted)() {
            return Err(Error::new("the archive is no longer wanted").into());
        }
        Ok(self.file.write(bytes).map_err(files::naming(self.name))?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
