//! Where each thread of a process was when it crashed, or when its time ran out.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::prose::{plural, some_of};
use crate::sys::paths::show;
use crate::sys::process::Ending;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessStacks {
    pub pid: i32,
    #[serde(serialize_with = "super::json::lossy")]
    pub program: PathBuf,
    /// The signal of a crash; the thread that got it is the first. `None` at a time limit.
    pub signal: Option<i32>,
    pub threads: Vec<ThreadStack>,
    /// When it saved them, by the monotonic clock.
    #[serde(skip)]
    pub nanoseconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadStack {
    pub id: i32,
    pub name: String,
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// Whether the frames reach the start of the thread.
    #[serde(rename = "complete")]
    pub is_complete: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled. `None` where no symbol covers the address.
    pub function: Option<String>,
    /// `None` where no file is mapped.
    pub file: Option<String>,
    /// Within the file, as `addr2line` takes it. For a caller, it lies in the call instruction.
    pub address: u64,
}

impl fmt::Display for ProcessStacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (process {}) ", show(&self.program), self.pid)?;
        match self.signal {
            Some(signal) => writeln!(f, "{}", Ending::Signalled(signal))?,
            None => writeln!(f, "was still running")?,
        }
        let (crashed, others) =
            self.threads.split_at(self.threads.len().min(usize::from(self.signal.is_some())));
        for thread in crashed {
            writeln!(f, "  thread {} ({}), which got the signal:", thread.id, show(&thread.name))?;
            thread.write_frames(f)?;
        }
        // A pool has dozens of threads that wait in one place.
        for alike in others.chunk_by(|a, b| (&a.name, &a.frames) == (&b.name, &b.frames)) {
            let noun = if alike.len() > 1 { "threads" } else { "thread" };
            let ids = some_of(alike.iter().map(|thread| thread.id), 4);
            let name = Some(&alike[0].name).filter(|name| !name.is_empty());
            let name = name.map_or(String::new(), |name| format!(" ({})", show(name)));
            writeln!(f, "  {noun} {ids}{name}:")?;
            alike[0].write_frames(f)?;
        }
        Ok(())
    }
}

impl ThreadStack {
    fn write_frames(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut depth = 0;
        for recursion in self.frames.chunk_by(|a, b| a == b) {
            writeln!(f, "    #{depth:<2} {}", recursion[0])?;
            if recursion.len() > 1 {
                writeln!(f, "        and {} like it", plural(recursion.len() - 1, "frame"))?;
            }
            depth += recursion.len();
        }
        match depth {
            _ if self.is_complete => Ok(()),
            0 => writeln!(f, "    its stack could not be read"),
            _ => writeln!(f, "    the callers from here on are not known"),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, file, address } = self;
        let function = show(function.as_deref().unwrap_or("??"));
        match file {
            Some(file) => write!(f, "{function} in {}+{address:#x}", show(file)),
            None => write!(f, "{function} at {address:#x}, where no file's code is mapped"),
        }
    }
}
