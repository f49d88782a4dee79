//! What a program and its children really load, as `c/audit.c` records it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::model::rocm;
use crate::sys::{Error, Result, files, paths};

/// Names the journal to the auditor.
pub const VARIABLE: &str = "STAGE_WATCH";
/// `RULES_SIZE` in `audit.c`.
const RULES_LIMIT: usize = 16384;
const LONGEST_RUN: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Library,
    Program,
    /// An optional library that the auditor kept out.
    Blocked,
}

/// A program that started, or a library from outside the tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    pub kind: Kind,
    pub real: PathBuf,
    pub opened: PathBuf,
    /// The name that was asked for, and the file that asked.
    pub name: PathBuf,
    pub asker: PathBuf,
    pub program: PathBuf,
    /// The step of ld.so's search that found it.
    pub way: &'static str,
}

#[derive(Debug, Default)]
pub struct Observed {
    pub first_program: Option<PathBuf>,
    pub all: BTreeSet<Seen>,
}

pub struct Journal {
    file: NamedTempFile,
    rules_size: u64,
}

impl Journal {
    /// Loads from the real folders `own` are not recorded.
    pub fn new(own: &[PathBuf], folder: &Path) -> Result<Self> {
        let mut rules = Vec::new();
        let mut add = |kind: u8, text: &[u8]| rules.extend([&[kind], text, &[0]].concat());
        own.iter().for_each(|folder| add(b'T', paths::bytes(&folder.join(""))));
        for (caller, library) in rocm::optional_opens() {
            add(b'C', caller.as_bytes());
            add(b'L', library.as_bytes());
        }
        rules.push(0);
        if rules.len() > RULES_LIMIT {
            return Err(Error::new("the allowed folders are too many to watch; name their parent"));
        }
        fs_err::create_dir_all(folder)?;
        remove_abandoned(folder);
        let made = NamedTempFile::new_in(folder);
        let mut file = made.map_err(files::naming(folder))?;
        file.write_all(&rules).map_err(files::naming(folder))?;
        Ok(Self { file, rules_size: rules.len() as u64 })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn read(&self) -> Result<Observed> {
        // By name: if the program has removed it, records were lost and that must not pass.
        let mut file = File::open(self.path()).map_err(files::naming(self.path()))?;
        file.seek(SeekFrom::Start(self.rules_size))?;
        let mut fields = BufReader::new(file).split(0);
        let mut observed = Observed::default();
        loop {
            let record: Vec<Vec<u8>> = fields.by_ref().take(7).collect::<std::io::Result<_>>()?;
            let [kind, way, rest @ ..] = &record[..] else { return Ok(observed) };
            let rest: Vec<PathBuf> =
                rest.iter().map(|path| paths::from_bytes(path).components().collect()).collect();
            let Ok([opened, real, name, asker, program]) = <[PathBuf; 5]>::try_from(rest) else {
                return Ok(observed);
            };
            let kind = match &kind[..] {
                b"program" => Kind::Program,
                b"blocked" => Kind::Blocked,
                _ => Kind::Library,
            };
            observed.first_program.get_or_insert_with(|| program.clone());
            observed.all.insert(Seen {
                kind,
                real,
                opened,
                name,
                asker,
                program,
                way: way_of(way),
            });
        }
    }
}

/// A run that was killed leaves its journal behind.
fn remove_abandoned(folder: &Path) {
    for journal in files::list(folder) {
        let written = journal.metadata().and_then(|metadata| metadata.modified());
        if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_RUN)) {
            _ = files::remove(&journal);
        }
    }
}

/// The `LA_SER_*` flags of `<link.h>`.
fn way_of(flag: &[u8]) -> &'static str {
    match flag {
        b"2" => "LD_LIBRARY_PATH",
        b"4" => "a RUNPATH or RPATH",
        b"8" => "ld.so.cache",
        b"64" => "the default folders",
        _ => "its full path",
    }
}
