//! Other processes, as `/proc` shows them.

use std::ffi::OsStr;
use std::path::Path;

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::sys::{files, paths};

/// A file of its folder in `/proc`. Empty if the process has ended, or may not be looked into.
pub fn read(pid: Pid, file: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default()
}

fn status(pid: Pid, field: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&read(pid, "status")).into_owned();
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}

/// One of its sets of signals, such as `SigCgt`. The lowest bit is signal 1.
pub fn signal_set(pid: Pid, field: &str) -> u64 {
    status(pid, field).and_then(|hex| u64::from_str_radix(&hex, 16).ok()).unwrap_or(0)
}

/// Each process with its parent.
fn all() -> Vec<(Pid, Pid)> {
    let with_parent = |folder: &std::path::PathBuf| {
        let pid = Pid::from_raw(paths::name(folder).parse().ok()?)?;
        Some((pid, Pid::from_raw(status(pid, "PPid")?.parse().ok()?)?))
    };
    files::list(Path::new("/proc")).iter().flatten().filter_map(with_parent).collect()
}

pub fn children(parent: Pid) -> Vec<Pid> {
    all().into_iter().filter(|(_, own)| *own == parent).map(|(pid, _)| pid).collect()
}

pub fn own_children() -> Vec<Pid> {
    // With no children, which is usual, this fails and saves reading all of `/proc`.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    process::waitid(WaitId::All, options).map_or(Vec::new(), |_| children(process::getpid()))
}

pub fn name(pid: Pid) -> String {
    String::from_utf8_lossy(&read(pid, "comm")).trim_end().into()
}

/// These processes and all that they have started, parents first.
pub fn with_descendants(mut family: Vec<Pid>) -> Vec<Pid> {
    let (all, mut index) = (all(), 0);
    while let Some(&next) = family.get(index) {
        let children = all.iter().filter(|(pid, parent)| *parent == next && !family.contains(pid));
        family.extend(children.map(|(pid, _)| *pid).collect::<Vec<_>>());
        index += 1;
    }
    family
}

/// Each process that was started with `name=value`.
pub fn marked(name: &str, value: impl AsRef<OsStr>) -> Vec<Pid> {
    let mark = paths::assignment(name, value);
    let is_marked = |pid: &Pid| {
        read(*pid, "environ").split(|byte| *byte == 0).any(|one| one == mark.as_encoded_bytes())
    };
    all().into_iter().map(|(pid, _)| pid).filter(is_marked).collect()
}

pub fn signal_all(processes: &[Pid], signal: Signal) {
    processes.iter().for_each(|pid| _ = process::kill_process(*pid, signal));
}

/// Kills each process that was started with `name=value`, and all that they have started.
pub fn kill_marked(name: &str, value: &str) {
    signal_all(&with_descendants(marked(name, value)), Signal::KILL);
}
