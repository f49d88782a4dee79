//! Which process makes each call, and what it has inherited from its ancestors.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::process::{Pid, test_kill_process};

use super::calls::{self, Access, Argument, Call, Shape};
use super::filter::Listener;
use super::misses::{self, Misses};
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
    /// It is a compiler, and its ld.so has yet to open the list of libraries to preload.
    awaits_preload: bool,
}

pub struct Processes<'a, O: Observer> {
    observer: &'a mut O,
    listener: &'a Listener,
    /// Made for the first compiler.
    misses: Option<Misses>,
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
    pub fn new(observer: &'a mut O, listener: &'a Listener) -> Self {
        let (misses, by_id, threads, has_begun, path) = Default::default();
        Self { observer, listener, misses, by_id, threads, has_begun, purged: Instant::now(), path }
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
            self.by_id.insert(id, Process { role, has_new_program: false, awaits_preload: false });
        }
        self.threads.insert(thread, id);
        Some(id)
    }

    /// Returns the call's result, if the kernel is not to make it.
    pub fn note(&mut self, call: &Call) -> Option<i64> {
        self.note_misses();
        self.purge();
        let process = self.identify(call.thread).and_then(|id| self.by_id.get_mut(&id))?;
        let Some(shape) = call.shape() else {
            self.observer.miss(&process.role, "is a program for another processor");
            return None;
        };
        // The other errors are those of a bad argument, which fails the call itself.
        if let Err(error) = note(self.observer, process, call, shape, &mut self.path)
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            self.observer.miss(&process.role, "does not let its memory be read");
        }
        // ld.so asks whether the list exists and then opens it, before it uses any other path.
        let is_list = process.awaits_preload && self.path == misses::PRELOAD_LIST;
        let is_open = matches!(shape, Shape::Open(_));
        process.awaits_preload = is_list && !is_open;
        match is_list {
            true if is_open => self.preload(call),
            true => Some(0),
            false => None,
        }
    }

    fn preload(&mut self, call: &Call) -> Option<i64> {
        self.misses = self.misses.take().or_else(|| Misses::new().ok());
        self.misses.as_ref()?.open_list(self.listener, call)
    }

    /// These came before the call that is waiting now.
    fn note_misses(&mut self) {
        let Some(misses) = &self.misses else { return };
        misses.drain(|id, path| {
            if let Some(process) = self.by_id.get(&id) {
                self.observer.access(&process.role, path, Access::Read);
            }
        });
    }
}

fn note<O: Observer>(
    observer: &mut O,
    Process { role, has_new_program, awaits_preload }: &mut Process<O::Role>,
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
        let program = call.link("exe")?;
        observer.access(role, &program, Access::Read);
        *awaits_preload = misses::is_compiler(&program) && misses::can_preload(call);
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
