//! Watching which files a child and all its descendants use.
//!
//! A seccomp filter stops each system call that names a file until a thread of this process has
//! noted it. That needs no privilege and no namespace, and it sees static programs, the loader,
//! and programs that clear their environment.

mod calls;
mod filter;
mod processes;

use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::process::Group;
use super::{Error, Result};
pub use calls::Access;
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
    let (mut is_over, end) = std::io::pipe()?;
    let stop = is_over.try_clone()?;
    std::thread::scope(|scope| {
        let end = end;
        let watcher = std::thread::Builder::new().spawn_scoped(scope, move || {
            let listener = listener.recv().ok()?;
            observe(listener, &stop, observer)
        })?;
        // The child inherits this thread's filter, and its death signal is tied to this thread.
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let started = filter::install(detail).and_then(|listener| {
                _ = send_listener.send(listener);
                Group::spawn(command)
            });
            _ = send_group.send(started);
            _ = is_over.read_to_end(&mut Vec::new());
        })?;
        let result = group.recv().map_err(Error::of).and_then(|group| wait(group?));
        drop(end);
        let listener = watcher.join().map_err(|_| Error::new("the watch on the build crashed"))?;
        Ok(Watched { result, listener })
    })
}

/// Returns the listener if it still has processes.
fn observe(listener: Listener, stop: &impl AsFd, observer: &mut impl Observer) -> Option<OwnedFd> {
    let mut processes = Processes::new(observer);
    let mut stopped: Option<Instant> = None;
    while stopped.is_none_or(|at| at.elapsed() < LINGERING) {
        let mut waits = [PollFd::new(&listener.0, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
        let (count, patience) = if stopped.is_some() { (1, LINGERING) } else { (2, PURGE_EVERY) };
        _ = poll(&mut waits[..count], Timespec::try_from(patience).ok().as_ref());
        processes.purge();
        if waits[0].revents().contains(PollFlags::IN) {
            listener.answer(|call| processes.note(call));
        } else if waits[0].revents().contains(PollFlags::HUP) {
            return None;
        }
        if !waits[1].revents().is_empty() {
            stopped = Some(Instant::now());
        }
    }
    Some(listener.0)
}

/// Lets every call pass, until the last process under the filter has ended.
pub fn serve(listener: OwnedFd) {
    let listener = Listener(listener);
    loop {
        let mut waits = [PollFd::new(&listener.0, PollFlags::IN)];
        _ = poll(&mut waits, None);
        match waits[0].revents() {
            events if events.contains(PollFlags::IN) => listener.answer(|_| ()),
            events if events.is_empty() => {}
            _ => return,
        }
    }
}

/// Whether a path is one of the kernel's views, and so no file of the host.
pub fn is_virtual(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|root| path.starts_with(root))
        && !path.starts_with("/dev/shm")
}
