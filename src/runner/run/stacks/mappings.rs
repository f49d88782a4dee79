//! Which file, and which address in that file, lies behind an address of a process.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::model::elf::{Functions, Image};
use crate::sys::paths;

/// The kernel's own library, which has `clock_gettime`.
const VDSO: &str = "[vdso]";

/// The files that have been read; `None` for one that cannot be.
pub type Binaries = BTreeMap<PathBuf, Option<Functions>>;

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    /// Empty for code that was made at run time.
    file: PathBuf,
}

/// The code of one process.
pub struct Mappings<'a> {
    all: Vec<Mapping>,
    time: SystemTime,
    binaries: &'a mut Binaries,
}

pub struct Place<'a> {
    pub file: &'a Path,
    pub functions: Option<&'a Functions>,
    /// As the file's own tables give it, or else the offset in the file.
    pub address: u64,
}

impl<'a> Mappings<'a> {
    /// `maps` is what `/proc/PID/maps` held at `time`.
    pub fn new(maps: &[u8], time: SystemTime, binaries: &'a mut Binaries) -> Self {
        Self { all: executable(maps), time, binaries }
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.all.iter().any(|mapping| mapping.addresses.contains(&address))
    }

    pub fn place(&mut self, address: u64) -> Option<Place<'_>> {
        let mapping = self.all.iter().find(|mapping| mapping.addresses.contains(&address))?;
        let file = Some(&*mapping.file).filter(|file| !file.as_os_str().is_empty())?;
        // A file that was built again since then would give wrong names.
        let written = file.metadata().and_then(|metadata| metadata.modified());
        let is_stale = written.is_ok_and(|time| time > self.time && time.elapsed().is_ok());
        let functions = self.binaries.entry(file.into()).or_insert_with(|| read(file));
        let functions = functions.as_ref().filter(|_| !is_stale);
        let offset = (address - mapping.addresses.start).wrapping_add(mapping.offset);
        let address = functions.and_then(|own| own.address_of(offset)).unwrap_or(offset);
        Some(Place { file, functions, address })
    }
}

fn executable(maps: &[u8]) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
        let [addresses, [_, _, b'x', _], offset, _, _, file] = fields[..] else { return None };
        let number = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let (start, end) = str::from_utf8(addresses).ok()?.split_once('-')?;
        Some(Mapping {
            addresses: number(start)?..number(end)?,
            offset: number(str::from_utf8(offset).ok()?)?,
            file: paths::from_bytes(file.trim_ascii_start()).into(),
        })
    };
    maps.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

fn read(file: &Path) -> Option<Functions> {
    let image = if file == Path::new(VDSO) {
        // It is the same in every process.
        let own = executable(&std::fs::read("/proc/self/maps").ok()?);
        let addresses = own.into_iter().find(|mapping| mapping.file == file)?.addresses;
        Image::within(File::open("/proc/self/mem").ok()?, addresses)
    } else {
        Image::open(file)
    };
    let functions = image.and_then(|image| image.functions());
    functions.inspect_err(|error| tracing::debug!("{}: {error}", paths::show(file))).ok()
}
