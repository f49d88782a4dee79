//! A child that stands in for this process: same terminal, and signals pass through both ways.

pub mod processes;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::process::{Ending, GRACE, Invocation, is_ignored};
use super::{Error, Result, files};

const PASSED_ON: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
];

/// A child that is about to end, such as the reader of a pipe, is no survivor.
const LAST_MOMENT: Duration = Duration::from_millis(200);

/// The signals whose action we change for our own sake, and whether the caller ignored each.
/// Rust's runtime changes SIGPIPE before `main`.
static WAS_IGNORED: [(i32, AtomicBool); 2] =
    [(libc::SIGPIPE, AtomicBool::new(false)), (SIGCHLD, AtomicBool::new(false))];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_ignored() {
        for (signal, was_ignored) in &WAS_IGNORED {
            was_ignored.store(is_ignored(*signal), Ordering::Relaxed);
        }
    }
    note_ignored
};

/// Who should get a signal that was sent to us.
#[derive(Clone, Copy)]
pub enum Receiver {
    Child,
    /// The child is a wrapper that would die of it.
    Grandchild,
}

/// The program itself could not be started.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct NotStarted(pub io::Error);

/// As [`run`]. Also returns the name of each process that the command started and left running.
///
/// If `limit` is reached, `at_limit` gets all the command's processes, and then they are ended.
pub fn run_and_list_survivors(
    invocation: &Invocation,
    receiver: Receiver,
    limit: Option<Duration>,
    at_limit: impl FnOnce(&[Pid]) + Send,
) -> Result<(Ending, Vec<String>)> {
    // Orphans become our children, also those that leave their session.
    process::set_child_subreaper(Some(process::getpid()))?;
    // A shell that replaces itself by us leaves us its own children.
    let inherited = processes::own_children();
    let children = || {
        let mut all = processes::own_children();
        all.retain(|pid| !inherited.contains(pid));
        all
    };
    let family = || processes::with_descendants(children());
    let (is_running, has_ended) = mpsc::channel::<()>();
    let keep_time = move |limit: Duration| {
        let outlasts = |time| has_ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        outlasts(limit).then(|| {
            at_limit(&family());
            processes::signal_all(&family(), Signal::TERM);
            if outlasts(GRACE) {
                processes::signal_all(&family(), Signal::KILL);
            }
            Ending::TimedOut(limit)
        })
    };
    let ending = std::thread::scope(|scope| {
        let timer = limit.map(|limit| scope.spawn(move || keep_time(limit)));
        let ending = run(invocation, receiver);
        drop(is_running);
        timer.and_then(|timer| timer.join().ok()?).map_or(ending, Ok)
    })?;
    let wait_for_children = |longest: Duration| {
        let started = Instant::now();
        loop {
            while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
            let survivors = children();
            if survivors.is_empty() || started.elapsed() > longest {
                return survivors;
            }
            std::thread::sleep(LAST_MOMENT / 10);
        }
    };
    if matches!(ending, Ending::TimedOut(_)) && !wait_for_children(GRACE).is_empty() {
        processes::signal_all(&family(), Signal::KILL);
        wait_for_children(GRACE);
    }
    Ok((ending, wait_for_children(LAST_MOMENT).into_iter().map(processes::name).collect()))
}

pub fn run(invocation: &Invocation, receiver: Receiver) -> Result<Ending> {
    // Catching a signal that `nohup` ignores would bring it back to life in the child.
    let caught = PASSED_ON.map(Signal::as_raw).into_iter().filter(|raw| !is_ignored(*raw));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught.chain([SIGCHLD]))?;

    let mut command = invocation.command();
    let prepare = move || {
        for (signal, was_ignored) in &WAS_IGNORED {
            // bubblewrap would never learn that its child has ended.
            let is_needed = *signal == SIGCHLD && matches!(receiver, Receiver::Grandchild);
            if was_ignored.load(Ordering::Relaxed) && !is_needed {
                // SAFETY: no handler is installed.
                unsafe { libc::signal(*signal, libc::SIG_IGN) };
            }
        }
        // SIGKILL cannot be caught, so the kernel passes that one on.
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure only makes system calls, and does not allocate.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let child = child
        .map_err(|cause| Error::of(NotStarted(cause)))
        .map_err(files::naming(invocation.program()))?;
    let pid = Pid::from_child(&child);
    // The child has the caller's mask. With SIGCHLD blocked, we would wait for ever.
    // SAFETY: a set of zeros is the empty one, and the call only reads it.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) };
    // Orphans that are handed to us must not stay zombies. Any other child is another thread's.
    let reaps_orphans = process::child_subreaper()?.is_some();
    let reap = || match reaps_orphans {
        true => process::wait(WaitOptions::NOHANG),
        false => process::waitpid(Some(pid), WaitOptions::NOHANG),
    };
    loop {
        while let Some((ended, status)) = reap()? {
            if ended == pid {
                return Ok(std::process::ExitStatus::from_raw(status.as_raw()).into());
            }
        }
        for received in signals.wait() {
            let signal = PASSED_ON.into_iter().find(|known| known.as_raw() == received.si_signo);
            // The terminal sends Ctrl-C and Ctrl-\ to the whole group, so the child has those.
            let is_from_keys =
                received.si_code > 0 && matches!(signal, Some(Signal::INT | Signal::QUIT));
            if let Some(signal) = signal.filter(|_| !is_from_keys) {
                let target = match receiver {
                    Receiver::Child => pid,
                    Receiver::Grandchild => processes::children(pid).pop().unwrap_or(pid),
                };
                _ = process::kill_process(target, signal);
            }
        }
    }
}

/// Ends this process as the child ended, but leaves no core dump of its own.
pub fn die_of(signal: i32) {
    _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
