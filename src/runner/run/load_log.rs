//! What a program and its children really load, as `c/audit.c` records it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Pid;
use tempfile::NamedTempFile;

use super::stacks::Recorder;
use crate::model::environment::variables::Changes;
use crate::model::rocm::{self, FACTS};
use crate::report::stacks::ProcessStacks;
use crate::sys::environment::Variables;
use crate::sys::foreground::processes;
use crate::sys::{Error, Result, files, paths};

/// Names the log to the audit library.
const VARIABLE: &str = "STAGE_WATCH";
/// `RULES_SIZE` in `audit.c`.
const RULES_LIMIT: usize = 16384;
const LONGEST_RUN: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Library,
    Program,
    /// An optional library that the audit library kept out.
    Blocked,
    /// `real` was loaded although `opened`, another copy of it, was there. Both are the tree's.
    SecondCopy,
    /// The program `real` cannot run with an audit library, because of its library `opened`.
    Unwatched,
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
    /// The identity of the test whose process it was, or empty.
    pub test: String,
}

#[derive(Debug, Default)]
pub struct Observed {
    pub first_program: Option<PathBuf>,
    pub all: BTreeSet<Seen>,
    /// Of a command that failed: its processes that crashed, then those that ran out of time.
    pub stacks: Vec<ProcessStacks>,
}

/// The file that each process of one command appends its records to.
pub struct LoadLog {
    file: NamedTempFile,
    rules_size: u64,
    audit_library: PathBuf,
    pub stacks: Recorder,
}

impl LoadLog {
    /// Loads from the real folders `own` are not recorded. The libraries `drivers` are never blocked.
    pub fn new(
        own: &[PathBuf],
        drivers: &[&str],
        folder: &Path,
        audit_library: PathBuf,
    ) -> Result<Self> {
        let mut rules = Vec::new();
        let mut add = |kind: u8, text: &[u8]| rules.extend([&[kind], text, &[0]].concat());
        own.iter().for_each(|folder| add(b'T', paths::bytes(&folder.join(""))));
        for (caller, library) in rocm::optional_opens().filter(|(_, name)| !drivers.contains(name))
        {
            add(b'C', caller.as_bytes());
            add(b'L', library.as_bytes());
        }
        FACTS.watch.one_per_process.iter().for_each(|library| add(b'S', library.as_bytes()));
        rules.push(0);
        if rules.len() > RULES_LIMIT {
            return Err(Error::new("the allowed folders are too many to watch")
                .help("give --allow the folder above them"));
        }
        fs_err::create_dir_all(folder)?;
        remove_abandoned(folder);
        let mut file = NamedTempFile::new_in(folder).map_err(files::naming(folder))?;
        file.write_all(&rules).map_err(files::naming(folder))?;
        let stacks = Recorder::beside(file.path());
        Ok(Self { file, rules_size: rules.len() as u64, audit_library, stacks })
    }

    /// The running processes that write to this log.
    pub fn writers(&self) -> Vec<Pid> {
        processes::marked(VARIABLE, self.file.path())
    }

    /// What makes a command with the variables `before` write to this log.
    pub fn changes(&self, before: &Variables) -> Changes {
        let theirs = before.get(OsStr::new("LD_AUDIT")).into_iter();
        let theirs = theirs.flat_map(|list| rocm::entries("LD_AUDIT", list));
        let ours = self.audit_library.as_path();
        let mut changes = Changes::default();
        changes.set("LD_AUDIT", paths::join_list(theirs.filter(|one| *one != ours).chain([ours])));
        changes.set(VARIABLE, self.file.path());
        changes
    }

    /// The records that `is_wanted` takes. A large suite writes millions.
    pub fn read(&self, is_wanted: impl Fn(&Seen) -> bool) -> Result<Observed> {
        // Opened again by its path: if the program deleted it, loads were missed, which is an error.
        let path = self.file.path();
        let mut file = File::open(path).map_err(files::naming(path))?;
        file.seek(SeekFrom::Start(self.rules_size))?;
        let mut fields = BufReader::new(file).split(0);
        let mut observed = Observed::default();
        loop {
            let record: Vec<Vec<u8>> = fields.by_ref().take(8).collect::<std::io::Result<_>>()?;
            let Some(seen) = parse(&record) else { return Ok(observed) };
            observed.first_program.get_or_insert_with(|| seen.program.clone());
            observed.all.extend(Some(seen).filter(&is_wanted));
        }
    }
}

/// `None` for a record that a process is still writing.
pub fn parse(record: &[Vec<u8>]) -> Option<Seen> {
    let [kind, way, opened, real, name, asker, program, test] = record else { return None };
    let [opened, real, name, asker, program] = [opened, real, name, asker, program]
        .map(|path| paths::from_bytes(path).components().collect::<PathBuf>());
    let kind = match &kind[..] {
        b"program" => Kind::Program,
        b"blocked" => Kind::Blocked,
        b"copy" => Kind::SecondCopy,
        b"unwatched" => Kind::Unwatched,
        _ => Kind::Library,
    };
    let (way, test) = (way_of(way), String::from_utf8_lossy(test).into_owned());
    Some(Seen { kind, real, opened, name, asker, program, way, test })
}

/// A run that was killed leaves its log behind. What cannot be removed now does no harm.
fn remove_abandoned(folder: &Path) {
    for log in files::list(folder).into_iter().flatten() {
        let written = log.metadata().and_then(|metadata| metadata.modified());
        if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_RUN)) {
            _ = files::remove(&log);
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
