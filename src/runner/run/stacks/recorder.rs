//! Where the processes of one command leave their stacks.

use std::path::{Path, PathBuf};

use rustix::process::Pid;

use super::mappings::{Binaries, Mappings};
use super::snapshot::{Saved, Snapshot};
use super::{request, unwind};
use crate::report::stacks::ProcessStacks;
use crate::sys::files;

/// A suite of death tests crashes thousands of times on purpose.
const MOST_CRASHES: usize = 8;

/// The folder exists once a process has used it, and is removed on drop.
pub struct Recorder(PathBuf);

impl Recorder {
    pub fn beside(load_log: &Path) -> Self {
        Self(load_log.with_added_extension("stacks"))
    }

    /// The last processes that crashed, in their order; with `test`, those of that `STAGE_TEST_ID`.
    pub fn crashed(&self, test: Option<&str>) -> Vec<ProcessStacks> {
        let mut saved = Saved::all(&self.0);
        saved.retain(|one| one.signal.is_some() && test.is_none_or(|id| one.test == id));
        unwound(saved[saved.len().saturating_sub(MOST_CRASHES)..].iter().map(Saved::load))
    }

    /// Where these processes are now. They stay there, and the caller must end them.
    pub fn hung(&self, processes: &[Pid]) -> Vec<ProcessStacks> {
        unwound(request::snapshots(&self.0, processes).into_iter())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        _ = files::remove(&self.0);
    }
}

fn unwound(snapshots: impl Iterator<Item = Snapshot>) -> Vec<ProcessStacks> {
    let mut binaries = Binaries::default();
    let unwind = |snapshot: Snapshot| {
        let mut mappings = Mappings::new(&snapshot.maps, snapshot.time, &mut binaries);
        let threads = snapshot.threads.iter().map(|thread| unwind::stack(thread, &mut mappings));
        let threads = threads.collect();
        let Snapshot { pid, program, signal, nanoseconds, .. } = snapshot;
        ProcessStacks { pid, program, signal, threads, nanoseconds }
    };
    snapshots.map(unwind).collect()
}
