//! Watching which files a child and all its descendants use.
//!
//! A seccomp filter stops each system call that names a file until a thread of this process has
//! noted it. That needs no privilege and no namespace, and it sees static programs, the loader,
//! and programs that clear their environment.

mod calls;
mod filter;
mod misses;
mod processes;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::gettid;

use super::process::Group;
use super::{Error, Result};
pub use calls::Access;
use calls::Call;
use filter::Listener;
pub use processes::{Exec, Observer};
use processes::{PURGE_EVERY, Processes};

/// How long the processes that were killed with the child have to disappear.
const LINGERING: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Without `readlink`, which GCC calls thousands of times for each source file.
    Usual,
    WithReadlink,
}

pub struct Watched<T> {
    pub result: T,
    /// Set if a daemon has outlived the child. Its calls fail unless [`serve`] answers them.
    pub listener: Option<OwnedFd>,
}

/// Fails where the kernel or the container does not let a process be watched.
pub fn check() -> Result<()> {
    // A filter belongs to one thread, so it ends with this one.
    let probe = std::thread::spawn(|| filter::install(Detail::Usual).map(drop));
    probe.join().unwrap_or_else(|_| Err(Error::new("the probe crashed")))
}

/// Starts `command`, and tells `observer` what it does until `wait` returns.
pub fn run<T>(
    command: Command,
    detail: Detail,
    observer: &mut impl Observer,
    wait: impl FnOnce(Group) -> Result<T>,
) -> Result<Watched<Result<T>>> {
    let (send_listener, listener) = mpsc::channel();
    let (send_group, group) = mpsc::channel();
    let (end, ending) = mpsc::channel::<()>();
    let last_caller = &AtomicI32::new(0);
    std::thread::scope(|scope| {
        let end = end;
        let watcher = std::thread::Builder::new().spawn_scoped(scope, move || {
            let listener = listener.recv().ok()?;
            observe(listener, last_caller, observer)
        })?;
        // The child inherits this thread's filter, and its death signal is tied to this thread.
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let started = filter::install(detail).and_then(|listener| {
                _ = send_listener.send(listener);
                Group::spawn(command)
            });
            _ = send_group.send(started);
            while ending.recv_timeout(PURGE_EVERY) == Err(RecvTimeoutError::Timeout) {
                wake_watcher();
            }
            last_caller.store(gettid().as_raw_nonzero().get(), Ordering::SeqCst);
            wake_watcher();
        })?;
        let result = group.recv().map_err(Error::of).and_then(|group| wait(group?));
        drop(end);
        let listener = watcher.join().map_err(|_| Error::new("the watch on the build crashed"))?;
        Ok(Watched { result, listener })
    })
}

/// The watcher waits for calls alone, since a `poll` before each would cost a sixth more.
fn wake_watcher() {
    _ = rustix::io::retry_on_intr(|| rustix::fs::access("/", rustix::fs::Access::EXISTS));
}

/// Notes calls until one comes from the thread `last_caller`, and then for a moment more.
/// Returns the listener if it still has processes.
fn observe(
    listener: Listener,
    last_caller: &AtomicI32,
    observer: &mut impl Observer,
) -> Option<OwnedFd> {
    let mut processes = Processes::new(observer, &listener);
    let mut is_over = false;
    while !is_over {
        listener.answer(|call| {
            is_over = call.thread != 0 && call.thread == last_caller.load(Ordering::SeqCst);
            processes.note(call)
        });
    }
    let stopped = Instant::now();
    while stopped.elapsed() < LINGERING {
        if !answer_within(&listener, Some(LINGERING), |call| processes.note(call)) {
            return None;
        }
    }
    Some(listener.0)
}

/// Answers one call, if it comes in time. False once no process is left under the filter.
fn answer_within(
    listener: &Listener,
    time: Option<Duration>,
    note: impl FnOnce(&Call) -> Option<i64>,
) -> bool {
    let mut waits = [PollFd::new(&listener.0, PollFlags::IN)];
    _ = poll(&mut waits, time.and_then(|time| Timespec::try_from(time).ok()).as_ref());
    let events = waits[0].revents();
    if events.contains(PollFlags::IN) {
        listener.answer(note);
    }
    events.is_empty() || events.contains(PollFlags::IN)
}

/// Lets every call pass, until the last process under the filter has ended.
pub fn serve(listener: OwnedFd) {
    let listener = Listener(listener);
    while answer_within(&listener, None, |_| None) {}
}

/// Whether a path is one of the kernel's views, and so no file of the host.
pub fn is_virtual(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|root| path.starts_with(root))
        && !path.starts_with("/dev/shm")
}
