//! A child that stands in for this process: same terminal, and signals pass through both ways.

pub mod processes;

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::process::{Ending, Invocation};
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
pub fn run_and_list_survivors(
    invocation: &Invocation,
    receiver: Receiver,
) -> Result<(Ending, Vec<String>)> {
    // Orphans become our children, also those that leave their session.
    process::set_child_subreaper(Some(process::getpid()))?;
    // A shell that replaces itself by us leaves us its own children.
    let inherited = processes::own_children();
    let ending = run(invocation, receiver)?;
    let ended = Instant::now();
    loop {
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        let mut survivors = processes::own_children();
        survivors.retain(|pid| !inherited.contains(pid));
        if survivors.is_empty() || ended.elapsed() > LAST_MOMENT {
            return Ok((ending, survivors.into_iter().map(processes::name).collect()));
        }
        std::thread::sleep(LAST_MOMENT / 10);
    }
}

pub fn run(invocation: &Invocation, receiver: Receiver) -> Result<Ending> {
    // Catching a signal that `nohup` ignores would bring it back to life in the child.
    let ignored = ignored_signals();
    let caught =
        PASSED_ON.map(Signal::as_raw).into_iter().filter(|raw| ignored >> (raw - 1) & 1 == 0);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught.chain([SIGCHLD]))?;

    let mut command = invocation.command();
    // SIGKILL cannot be caught, so the kernel passes that one on.
    let follow_us = || Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: the closure makes one system call and does not allocate.
    let child = unsafe { command.pre_exec(follow_us) }.spawn();
    let child = child
        .map_err(|cause| Error::of(NotStarted(cause)))
        .map_err(files::naming(invocation.program()))?;
    let pid = Pid::from_child(&child);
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

fn ignored_signals() -> u64 {
    let status =
        files::read_text(Path::new("/proc/self/status"), files::MEGABYTE).unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0)
}
