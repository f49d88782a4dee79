//! Running git, apt and micromamba for their answers.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use crate::sys::process::{self, Group, Invocation};
use crate::sys::{Error, Result, files, http, paths};

const OUTPUT_LIMIT: u64 = 64 * files::MEGABYTE;

/// Runs a tool that should succeed, and returns its standard output alone.
///
/// It has no terminal. Outside the foreground process group, a prompt would stop it for good.
pub fn stdout_of(invocation: &Invocation, limit: Duration) -> Result<String> {
    let (out, err) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = invocation.command();
    command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(err.try_clone()?);
    // SAFETY: between fork and exec this makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(leave_terminal) };
    let ending = Group::spawn(command)?.wait(limit)?;
    let (out, err) = (text_of(out)?, text_of(err)?);
    if ending.is_success() {
        return Ok(out);
    }
    let end = process::last_lines(if err.trim().is_empty() { &out } else { &err }, 12);
    let words = end.split_inclusive([' ', '\n', '\'']).map(|word| {
        let bare = word.trim_end_matches([' ', '\n', '\'']);
        http::redact(bare) + &word[bare.len()..]
    });
    let (tool, complaint) = (paths::name(invocation.program()), String::from_iter(words));
    Err(Error::new(format!("{tool} {ending}: {complaint}")))
}

fn leave_terminal() -> io::Result<()> {
    if let Ok(terminal) = rustix::fs::open(c"/dev/tty", OFlags::RDWR, Mode::empty()) {
        // SAFETY: the descriptor is open, and the request takes no argument.
        unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(&terminal), libc::TIOCNOTTY) };
    }
    Ok(())
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_LIMIT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
