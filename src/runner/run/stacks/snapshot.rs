//! The state of a process at one moment: as it saved itself, or as `/proc` shows it from outside.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::Pid;

use crate::sys::foreground::processes;
use crate::sys::{files, paths};

/// These four are as in `audit_stacks.h`.
const PAGE: usize = 4096;
const MOST_PAGES: usize = 512;
const NAME_SIZE: usize = 16;
const REGISTER_COUNT: usize = 33;

/// Registers by their DWARF numbers.
#[cfg(target_arch = "x86_64")]
pub mod register {
    pub const FRAME: usize = 6;
    pub const STACK: usize = 7;
    pub const RETURN: usize = 16;
    pub const COUNTER: usize = 16;
    /// In the order of `mcontext_t`.
    pub fn saved() -> impl Iterator<Item = usize> {
        (8..16).chain([5, 4, 6, 3, 1, 0, 2, 7, 16])
    }
}

#[cfg(target_arch = "aarch64")]
pub mod register {
    pub const FRAME: usize = 29;
    pub const RETURN: usize = 30;
    pub const STACK: usize = 31;
    pub const COUNTER: usize = 32;
    pub fn saved() -> impl Iterator<Item = usize> {
        0..=COUNTER
    }
}

pub type Registers = [Option<u64>; REGISTER_COUNT];

pub struct Snapshot {
    pub pid: i32,
    pub program: PathBuf,
    /// The signal of a crash. The thread that got it is the first.
    pub signal: Option<i32>,
    /// The text of `/proc/PID/maps`.
    pub maps: Vec<u8>,
    pub time: SystemTime,
    /// When it saved itself, by the monotonic clock.
    pub nanoseconds: Option<u64>,
    pub threads: Vec<ThreadState>,
}

pub struct ThreadState {
    pub id: i32,
    pub name: String,
    pub registers: Registers,
    pages: BTreeMap<u64, Vec<u8>>,
}

/// A folder that a process has finished writing.
pub struct Saved {
    folder: PathBuf,
    nanoseconds: u64,
    pub pid: i32,
    pub signal: Option<i32>,
    leader: i32,
    program: PathBuf,
    pub test: String,
}

/// The numbered entries of a folder, in their order.
pub fn thread_ids(folder: &Path) -> Vec<i32> {
    let entries = files::list(folder).unwrap_or_default();
    let mut ids: Vec<i32> = entries.iter().filter_map(|at| paths::name(at).parse().ok()).collect();
    ids.sort_unstable();
    ids
}

impl Saved {
    /// The oldest first.
    pub fn all(folder: &Path) -> Vec<Self> {
        let mut all: Vec<Self> =
            files::list(folder).into_iter().flatten().filter_map(Self::open).collect();
        all.sort_by_key(|saved| saved.nanoseconds);
        all
    }

    fn open(folder: PathBuf) -> Option<Self> {
        let (nanoseconds, pid) = paths::name(&folder).split_once('-')?;
        let bytes = files::read(&folder.join("process"), files::MEGABYTE).ok()?;
        let fields: Vec<&[u8]> = bytes.split(|byte| *byte == 0).collect();
        let [signal, leader, program, test, _] = fields[..] else { return None };
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<i32>().ok();
        Some(Self {
            nanoseconds: nanoseconds.parse().ok()?,
            pid: pid.parse().ok()?,
            signal: Some(number(signal)?).filter(|signal| *signal != 0),
            leader: number(leader)?,
            program: paths::from_bytes(program).into(),
            test: String::from_utf8_lossy(test).into(),
            folder,
        })
    }

    pub fn load(&self) -> Snapshot {
        let read = |name: &str| files::read(&self.folder.join(name), 64 * files::MEGABYTE);
        let mut ids = thread_ids(&self.folder);
        ids.sort_by_key(|id| self.signal.is_some() && *id != self.leader);
        let thread = |id: i32| ThreadState::parse(id, &read(&id.to_string()).unwrap_or_default());
        let time = self.folder.metadata().and_then(|folder| folder.modified());
        Snapshot {
            pid: self.pid,
            program: self.program.clone(),
            signal: self.signal,
            nanoseconds: Some(self.nanoseconds),
            maps: read("maps").unwrap_or_default(),
            time: time.unwrap_or_else(|_| SystemTime::now()),
            threads: ids.into_iter().map(thread).collect(),
        }
    }
}

impl Snapshot {
    /// This also works on a static program, and on a thread that is stuck in a driver. But it shows
    /// only threads that wait, and only two of their registers. `None` if the process has ended.
    pub fn from_outside(pid: Pid) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
        let ids = thread_ids(&folder.join("task"));
        let maps = processes::read(pid, &format!("task/{}/maps", ids.last()?));
        let memory = File::open(folder.join("mem")).ok();
        let thread = |id: &i32| ThreadState::from_outside(pid, *id, memory.as_ref());
        (ids.len() > 1 || !processes::read(pid, "cmdline").is_empty()).then(|| Self {
            nanoseconds: None,
            pid: pid.as_raw_nonzero().get(),
            program: folder.join("exe").read_link().unwrap_or_else(|_| processes::name(pid).into()),
            signal: None,
            maps,
            time: SystemTime::now(),
            threads: ids.iter().map(thread).collect(),
        })
    }
}

impl ThreadState {
    fn parse(id: i32, bytes: &[u8]) -> Self {
        let (head, pages) =
            bytes.split_at_checked(NAME_SIZE + 8 * REGISTER_COUNT).unwrap_or_default();
        let (name, words) = head.split_at_checked(NAME_SIZE).unwrap_or_default();
        let mut registers = [None; REGISTER_COUNT];
        for (number, word) in register::saved().zip(words.as_chunks::<8>().0) {
            registers[number] = Some(u64::from_ne_bytes(*word));
        }
        let pages = pages.as_chunks::<{ 8 + PAGE }>().0.iter().filter_map(|record| {
            let (address, page) = record.split_first_chunk()?;
            Some((u64::from_ne_bytes(*address), page.to_vec()))
        });
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        Self { id, name: String::from_utf8_lossy(name).into(), registers, pages: pages.collect() }
    }

    fn from_outside(pid: Pid, id: i32, memory: Option<&File>) -> Self {
        let text = |file: &str| {
            let bytes = processes::read(pid, &format!("task/{id}/{file}"));
            String::from_utf8_lossy(&bytes).trim_end().to_owned()
        };
        let call = text("syscall");
        let mut last = call.rsplit(" 0x").map(|digits| u64::from_str_radix(digits, 16).ok());
        let mut registers = [None; REGISTER_COUNT];
        registers[register::COUNTER] = last.next().flatten().filter(|counter| *counter != 0);
        registers[register::STACK] = last.next().flatten();
        let read = |address: u64| {
            let mut page = vec![0; PAGE];
            memory?.read_exact_at(&mut page, address).ok().map(|()| (address, page))
        };
        let first = registers[register::STACK].map(|top| top - top % PAGE as u64);
        let addresses = first.into_iter().flat_map(|first| (first..u64::MAX).step_by(PAGE));
        let pages = addresses.take(MOST_PAGES).map_while(read).collect();
        Self { id, name: text("comm"), registers, pages }
    }

    pub fn has_answered(&self) -> bool {
        self.registers[register::COUNTER].is_some()
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let offset = address % PAGE as u64;
        let bytes = self.pages.get(&(address - offset))?[offset as usize..].first_chunk()?;
        Some(u64::from_ne_bytes(*bytes))
    }
}
