//! Asks hung processes for their stacks.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::snapshot::{Saved, Snapshot, thread_ids};
use crate::sys::foreground::processes;

/// The value by which `audit_stacks.h` tells a request from any other signal.
const REQUEST: u64 = 0x7374_6b73;
/// Linux never sends the first, but a program can block it. The second is glibc's own: a program
/// cannot block it, but glibc takes it back for `pthread_cancel`.
const SIGNALS: [i32; 2] = [libc::SIGSTKFLT, 32];
/// More than a process waits for its own threads.
const PATIENCE: Duration = Duration::from_secs(5);

/// `siginfo_t` as `sigqueue` fills it.
#[derive(Default)]
#[repr(C)]
struct QueuedSignal {
    signal: i32,
    error: i32,
    code: i32,
    sender: [i32; 3],
    value: u64,
    rest: [u64; 12],
}

/// `folder` is where the processes save themselves.
pub fn snapshots(folder: &Path, hung: &[Pid]) -> Vec<Snapshot> {
    // This comes first, since a signal can disturb a process that lacks our handler.
    let mut all: Vec<Snapshot> = hung.iter().copied().filter_map(Snapshot::from_outside).collect();
    let earlier = Saved::all(folder).len();
    let living = all.iter().filter_map(|snapshot| Pid::from_raw(snapshot.pid));
    let mut awaited: Vec<Pid> = living.filter(|pid| ask(*pid)).collect();
    let asked = Instant::now();
    while !awaited.is_empty() && asked.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
        for saved in Saved::all(folder).iter().skip(earlier) {
            let is_it = |pid: &mut Pid| pid.as_raw_nonzero().get() == saved.pid;
            if awaited.extract_if(.., is_it).count() > 0
                && let Some(outside) = all.iter_mut().find(|one| one.pid == saved.pid)
            {
                improve(outside, saved.load());
            }
        }
        awaited.retain(|pid| rustix::process::test_kill_process(*pid).is_ok());
    }
    all
}

fn improve(outside: &mut Snapshot, inside: Snapshot) {
    outside.maps = inside.maps;
    for thread in inside.threads.into_iter().filter(|thread| thread.has_answered()) {
        match outside.threads.iter_mut().find(|other| other.id == thread.id) {
            Some(other) => *other = thread,
            None => outside.threads.push(thread),
        }
    }
}

/// Signals each thread, since any of them may be stuck in the kernel. Returns whether to wait.
fn ask(pid: Pid) -> bool {
    let caught = processes::signal_set(pid, "SigCgt");
    if SIGNALS.iter().any(|signal| caught >> (signal - 1) & 1 == 0) {
        return false;
    }
    let (process, mut is_sent) = (pid.as_raw_nonzero().get(), false);
    for thread in thread_ids(format!("/proc/{process}/task").as_ref()) {
        for signal in SIGNALS {
            let info =
                QueuedSignal { signal, code: libc::SI_QUEUE, value: REQUEST, ..Default::default() };
            let call = libc::SYS_rt_tgsigqueueinfo;
            // SAFETY: the kernel only reads `info`, which has the size of a `siginfo_t`.
            is_sent |=
                unsafe { libc::syscall(call, process, thread, signal, &raw const info) } == 0;
        }
    }
    is_sent
}
