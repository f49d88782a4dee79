//! A cheaper way to learn of the headers that a compiler looks for and does not find.
//!
//! Those are most of a C++ build's calls, and stopping for each adds several percent of CPU time.
//! So a compiler gets a small library that writes them to a pipe. It is preloaded by answering
//! ld.so's look for `/etc/ld.so.preload`, which no command, variable or other program shows.
//! Wherever this fails, the calls are stopped like any others.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

use super::calls::Call;
use super::filter::Listener;
use crate::sys::paths;

pub const PRELOAD_LIST: &[u8] = b"/etc/ld.so.preload";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/misses.so"));
/// The compiler's descriptors for the library and the pipe: high, and under the usual limit.
const LIBRARY_NUMBER: u32 = 1021;
const JOURNAL_NUMBER: u32 = 1022;

pub struct Misses {
    list: File,
    library: File,
    journal: File,
}

/// Only these are known to leave descriptors alone that they did not open.
pub fn is_compiler(program: &Path) -> bool {
    let name = paths::name(program);
    let version = name.strip_prefix("clang-").and_then(|version| version.parse::<u32>().ok());
    matches!(name, "cc1" | "cc1plus" | "clang") || version.is_some()
}

/// Whether the caller has no list of its own, and knows itself by the number that we know.
pub fn can_preload(call: &Call) -> bool {
    let root = Path::new("/proc").join(call.thread.to_string()).join("root");
    let ours = std::fs::read_link("/proc/self/ns/pid");
    ours.is_ok_and(|ours| call.link("ns/pid").is_ok_and(|theirs| theirs == ours))
        && root.join(format!("proc/{}", call.thread)).exists()
        && root.join(paths::from_bytes(&PRELOAD_LIST[1..])).symlink_metadata().is_err()
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("stage", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes).map(|()| file)
}

impl Misses {
    pub fn new() -> io::Result<Self> {
        let (pipe, _writer) = io::pipe()?;
        // With both ends in one descriptor, a compiler that outlives the watch gets no SIGPIPE.
        let journal = (File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK))
            .open(format!("/proc/self/fd/{}", pipe.as_raw_fd()))?;
        let list = in_memory(format!("/proc/self/fd/{LIBRARY_NUMBER}\n").as_bytes())?;
        Ok(Self { list, library: in_memory(LIBRARY)?, journal })
    }

    /// Answers ld.so's `open` of the list. Returns the caller's descriptor for it.
    pub fn open_list(&self, listener: &Listener, call: &Call) -> Option<i64> {
        listener.give(call, self.journal.as_fd(), Some(JOURNAL_NUMBER))?;
        listener.give(call, self.library.as_fd(), Some(LIBRARY_NUMBER))?;
        listener.give(call, self.list.as_fd(), None)
    }

    /// Empties the pipe. `tell` gets each process with the path that it did not find.
    pub fn drain(&self, mut tell: impl FnMut(i32, &Path)) {
        let mut records = Vec::new();
        // It ends with EAGAIN.
        _ = (&self.journal).take(u64::MAX).read_to_end(&mut records);
        let mut rest = &records[..];
        while let Some((process, after)) = rest.split_first_chunk()
            && let Some(end) = memchr::memchr(0, after)
        {
            tell(i32::from_ne_bytes(*process), paths::from_bytes(&after[..end]));
            rest = &after[end + 1..];
        }
    }
}
