//! Which process makes each call, and what it has inherited from its ancestors.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::process::{Pid, test_kill_process};

use super::calls::{self, Access, Argument, Call, Shape};
use crate::sys::paths;

/// Ended processes are forgotten this often, long before their numbers come round again.
/// Exits are not reported: an `exit` that a signal interrupts would crash its caller.
pub const PURGE_EVERY: Duration = Duration::from_millis(250);

pub trait Observer: Send {
    /// What the observer keeps for each process.
    type Role;

    /// The role of the child that was started.
    fn first(&self) -> Self::Role;
    /// The role of a new process. `None` stands for a parent that has ended.
    fn inherit(&self, parent: Option<&Self::Role>) -> Self::Role;
    fn is_watched(&self, role: &Self::Role) -> bool;
    /// The process is about to try to run a program.
    fn exec(&mut self, role: &mut Self::Role, exec: &Exec<'_>);
    fn access(&mut self, role: &Self::Role, path: &Path, access: Access);
    /// A call could not be understood, so the record has a gap.
    fn miss(&mut self, role: &Self::Role, cause: &str);
}

pub struct Exec<'a> {
    pub program: &'a Path,
    call: &'a Call,
    words: u64,
}

impl Exec<'_> {
    pub fn words(&self) -> Vec<OsString> {
        self.call.strings(self.words).unwrap_or_default()
    }

    pub fn folder(&self) -> PathBuf {
        self.call.link("cwd").unwrap_or_default()
    }
}

struct Process<R> {
    role: R,
    has_new_program: bool,
}

pub struct Processes<'a, O: Observer> {
    observer: &'a mut O,
    by_id: HashMap<i32, Process<O::Role>>,
    /// The process of each thread.
    threads: HashMap<i32, i32>,
    has_begun: bool,
    purged: Instant,
    path: Vec<u8>,
}

/// The process and the parent of a thread.
fn lineage(thread: i32) -> Option<(i32, i32)> {
    let status = std::fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    field("Tgid:").zip(field("PPid:"))
}

impl<'a, O: Observer> Processes<'a, O> {
    pub fn new(observer: &'a mut O) -> Self {
        let (by_id, threads) = Default::default();
        Self { observer, by_id, threads, has_begun: false, purged: Instant::now(), path: vec![] }
    }

    fn purge(&mut self) {
        if self.purged.elapsed() >= PURGE_EVERY {
            let is_alive =
                |id: &i32| Pid::from_raw(*id).is_some_and(|id| test_kill_process(id).is_ok());
            self.threads.retain(|thread, _| is_alive(thread));
            self.by_id.retain(|id, _| is_alive(id));
            self.purged = Instant::now();
        }
    }

    /// `None` for a thread of ours, or one that has just been killed.
    fn identify(&mut self, thread: i32) -> Option<i32> {
        if let Some(id) = self.threads.get(&thread) {
            return Some(*id);
        }
        let (id, parent) = lineage(thread).filter(|(id, _)| *id as u32 != std::process::id())?;
        if !self.by_id.contains_key(&id) {
            let mut ancestors = std::iter::successors(Some(parent), |id| Some(lineage(*id)?.1));
            let role = match std::mem::replace(&mut self.has_begun, true) {
                false => self.observer.first(),
                true => self
                    .observer
                    .inherit(ancestors.find_map(|id| self.by_id.get(&id)).map(|one| &one.role)),
            };
            self.by_id.insert(id, Process { role, has_new_program: false });
        }
        self.threads.insert(thread, id);
        Some(id)
    }

    pub fn note(&mut self, call: &Call) {
        self.purge();
        let Some(process) = self.identify(call.thread).and_then(|id| self.by_id.get_mut(&id))
        else {
            return;
        };
        let Some(shape) = call.shape() else {
            return self.observer.miss(&process.role, "is a program for another processor");
        };
        // The other errors are those of a bad argument, which fails the call itself.
        if let Err(error) = note(self.observer, process, call, shape, &mut self.path)
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            self.observer.miss(&process.role, "does not let its memory be read");
        }
    }
}

fn note<O: Observer>(
    observer: &mut O,
    Process { role, has_new_program }: &mut Process<O::Role>,
    call: &Call,
    shape: Shape,
    path: &mut Vec<u8>,
) -> io::Result<()> {
    if let Shape::Exec(argument) = shape {
        if call.path(argument, path)? {
            let program = paths::from_bytes(path);
            observer.exec(role, &Exec { program, call, words: call.after(argument) });
        }
        *has_new_program = true;
        return Ok(());
    }
    if !observer.is_watched(role) {
        return Ok(());
    }
    // The kernel opens a script's interpreter itself.
    if std::mem::take(has_new_program) {
        observer.access(role, &call.link("exe")?, Access::Read);
    }
    let mut tell = |argument: Argument, access: Access| {
        if call.path(argument, path)? {
            observer.access(role, paths::from_bytes(path), access);
        }
        Ok(())
    };
    match shape {
        Shape::One(argument, access) => tell(argument, access),
        Shape::Two(both) => both.into_iter().try_for_each(|(one, access)| tell(one, access)),
        Shape::Open(argument) => tell(argument, calls::access_of_open(call.after(argument) as i32)),
        Shape::OpenHow(argument) => {
            tell(argument, calls::access_of_open(call.word(call.after(argument))? as i32))
        }
        Shape::Stat { path, .. } | Shape::Readlink(path) => tell(path, Access::Look),
        Shape::Exec(_) => Ok(()),
    }
}
