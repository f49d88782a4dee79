//! Tracing which files a child and all its descendants use.
//!
//! A seccomp filter stops each system call that names a file until a thread of this process has
//! noted it. That needs no privilege and no namespace, and it sees static programs, the loader,
//! and programs that clear their environment.

mod calls;
mod filter;

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use rustix::thread::gettid;

use super::process::Group;
use super::{Error, Result, environment, paths};
pub use calls::{Access, Call};
use calls::{Argument, Shape};
use filter::Listener;

/// How long the processes that were killed with the child have to disappear.
const LINGERING: Duration = Duration::from_millis(200);

/// It is told of each call while the caller waits. Paths are absolute, and spelled as in the call.
pub trait Observer: Send {
    /// Returns whether the call may go ahead. One that may not finds the file system read-only.
    fn access(&mut self, call: &Call, path: &Path, access: Access) -> bool;
    /// The caller is about to try to run a program.
    fn exec(&mut self, call: &Call, program: &Path, words: &[OsString]);
    /// A call could not be understood.
    fn miss(&mut self, call: &Call, cause: &str);
}

pub struct Traced<T> {
    pub result: T,
    /// Set if a daemon has outlived the child. Its calls fail unless [`serve`] answers them.
    pub listener: Option<OwnedFd>,
}

/// Fails where the user, the kernel or the container does not let a process be traced.
pub fn check() -> Result<()> {
    if environment::setting("STAGE_BUILD_WATCH").as_deref() == Some("off") {
        return Err(Error::new("STAGE_BUILD_WATCH is off"));
    }
    // A filter belongs to one thread, so it ends with this one.
    let probe = std::thread::spawn(|| filter::install().map(drop));
    probe.join().unwrap_or_else(|_| Err(Error::new("the probe crashed")))
}

/// Starts `command` in `folder`, and tells `observer` what it does until `wait` returns.
///
/// `command` has no folder of its own: it would enter that, by a call that waits for us, before it
/// has been told to end with us.
pub fn run<T>(
    mut command: Command,
    folder: &Path,
    observer: &mut impl Observer,
    wait: impl FnOnce(Group) -> Result<T>,
) -> Result<Traced<Result<T>>> {
    // Until its `exec`, which we must answer, the child holds the listener and our locks. If we were
    // killed just then, it would wait for good.
    let (parent, folder) = (getpid(), CString::new(paths::bytes(folder)).map_err(Error::of)?);
    let end_with_parent = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(rustix::process::chdir(folder.as_c_str())?)
    };
    // SAFETY: between fork and exec this makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(end_with_parent) };
    let (send_listener, listener) = mpsc::channel();
    let (send_group, group) = mpsc::channel();
    let (end, ending) = mpsc::channel::<()>();
    let last_caller = &AtomicI32::new(0);
    std::thread::scope(|scope| {
        let end = end;
        let tracer = std::thread::Builder::new().spawn_scoped(scope, move || {
            let listener = listener.recv().ok()?;
            observe(listener, last_caller, observer)
        })?;
        // The child inherits this thread's filter, and its death signal is tied to this thread.
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let started = filter::install().and_then(|listener| {
                _ = send_listener.send(listener);
                Group::spawn(command)
            });
            _ = send_group.send(started);
            _ = ending.recv();
            last_caller.store(gettid().as_raw_nonzero().get(), Ordering::SeqCst);
            wake_tracer();
        })?;
        let result = group.recv().map_err(Error::of).and_then(|group| wait(group?));
        drop(end);
        let listener = tracer.join().map_err(|_| Error::new("the trace on the build crashed"))?;
        Ok(Traced { result, listener })
    })
}

/// The tracer waits for calls alone, since a `poll` before each would cost a sixth more.
fn wake_tracer() {
    _ = rustix::io::retry_on_intr(|| rustix::fs::access("/", rustix::fs::Access::EXISTS));
}

/// Notes calls until one comes from the thread `last_caller`, and then for a moment more.
/// Returns the listener if it still has processes.
fn observe(
    listener: Listener,
    last_caller: &AtomicI32,
    observer: &mut impl Observer,
) -> Option<OwnedFd> {
    let mut path = Vec::new();
    let mut is_over = false;
    while !is_over {
        listener.answer(|call| {
            is_over = call.thread != 0 && call.thread == last_caller.load(Ordering::SeqCst);
            is_over || note(observer, call, &mut path)
        });
    }
    let stopped = Instant::now();
    while stopped.elapsed() < LINGERING {
        if !answer_within(&listener, Some(LINGERING), |call| note(observer, call, &mut path)) {
            return None;
        }
    }
    Some(listener.0)
}

/// Returns whether the call may go ahead. `path` is only a buffer.
fn note(observer: &mut impl Observer, call: &Call, path: &mut Vec<u8>) -> bool {
    let Some(shape) = call.shape() else {
        observer.miss(call, "is a program for another processor");
        return true;
    };
    decode(observer, call, shape, path).unwrap_or_else(|error| {
        // The other errors are those of a bad argument, which fails the call itself.
        if error.kind() == io::ErrorKind::PermissionDenied {
            observer.miss(call, "does not let its memory be read");
        }
        true
    })
}

fn decode(
    observer: &mut impl Observer,
    call: &Call,
    shape: Shape,
    path: &mut Vec<u8>,
) -> io::Result<bool> {
    let mut tell = |argument: Argument, access: Access| -> io::Result<bool> {
        Ok(!call.path(argument, path)? || observer.access(call, paths::from_bytes(path), access))
    };
    match shape {
        Shape::One(argument, access) => tell(argument, access),
        Shape::Two([from, to]) => Ok(tell(from.0, from.1)? && tell(to.0, to.1)?),
        Shape::Open(argument) | Shape::OpenHow(argument) => {
            let next = call.after(argument);
            let flags = if matches!(shape, Shape::Open(_)) { next } else { call.word(next)? };
            let mut accesses = calls::accesses_of_open(flags as i32).iter();
            accesses.try_fold(true, |may, access| Ok(may && tell(argument, *access)?))
        }
        Shape::Stat { path, .. } => tell(path, Access::Look),
        Shape::Exec(argument) => {
            if call.path(argument, path)? {
                observer.exec(call, paths::from_bytes(path), &call.strings(call.after(argument))?);
            }
            Ok(true)
        }
    }
}

/// Answers one call, if it comes in time. False once no process is left under the filter.
fn answer_within(
    listener: &Listener,
    time: Option<Duration>,
    allows: impl FnOnce(&Call) -> bool,
) -> bool {
    let mut waits = [PollFd::new(&listener.0, PollFlags::IN)];
    _ = poll(&mut waits, time.and_then(|time| Timespec::try_from(time).ok()).as_ref());
    let events = waits[0].revents();
    if events.contains(PollFlags::IN) {
        listener.answer(allows);
    }
    events.is_empty() || events.contains(PollFlags::IN)
}

/// Lets every call pass, until the last process under the filter has ended.
pub fn serve(listener: OwnedFd) {
    let listener = Listener(listener);
    while answer_within(&listener, None, |_| true) {}
}
