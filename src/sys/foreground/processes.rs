//! Other processes, as `/proc` shows them.

use std::path::Path;

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::sys::{files, paths};

fn read(pid: Pid, file: &str) -> Vec<u8> {
    std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default()
}

/// Each process with its parent.
fn all() -> Vec<(Pid, Pid)> {
    let with_parent = |folder: &std::path::PathBuf| {
        let pid = Pid::from_raw(paths::name(folder).parse().ok()?)?;
        let status = String::from_utf8_lossy(&read(pid, "status")).into_owned();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some((pid, Pid::from_raw(parent.trim().parse().ok()?)?))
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

/// Kills each process that was started with `name=value`, and all that they have started.
pub fn kill_marked(name: &str, value: &str) {
    let (mark, all) = (format!("{name}={value}"), all());
    let is_marked = |pid: &Pid| {
        read(*pid, "environ").split(|byte| *byte == 0).any(|one| one == mark.as_bytes())
    };
    let mut doomed: Vec<Pid> = all.iter().map(|(pid, _)| *pid).filter(is_marked).collect();
    let mut index = 0;
    while let Some(&next) = doomed.get(index) {
        let children = all.iter().filter(|(pid, parent)| *parent == next && !doomed.contains(pid));
        doomed.extend(children.map(|(pid, _)| *pid).collect::<Vec<_>>());
        _ = process::kill_process(next, Signal::KILL);
        index += 1;
    }
}
