//! Child processes: each in its own group, ended by a time limit or by Ctrl-C.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::environment::Variables;
use super::http::address::redact;
use super::{Error, Result, files, log, paths};

/// How long an interrupted child has to clean up before it is killed.
pub const GRACE: Duration = Duration::from_secs(3);
/// An interrupt or a time limit is acted on within this time.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

static INTERRUPT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

static IS_CATCHING: AtomicBool = AtomicBool::new(false);

pub(super) fn is_ignored(signal: i32) -> bool {
    // SAFETY: the structure is plain numbers, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// If our parent left SIGCHLD ignored, the kernel would discard each child's exit code.
pub fn keep_exit_codes() {
    if is_ignored(libc::SIGCHLD) {
        // SAFETY: no handler is installed or replaced.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

/// From now on Ctrl-C and termination ask the work to stop, instead of ending the process.
pub fn catch_interrupts() -> Result<()> {
    keep_exit_codes();
    IS_CATCHING.store(true, Ordering::Relaxed);
    // What `nohup` ignores stays ignored.
    let caught: Vec<i32> = [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|signal| *signal != SIGHUP || !is_ignored(SIGHUP))
        .collect();
    for &signal in &caught {
        signal_hook::flag::register_usize(signal, Arc::clone(&INTERRUPT), signal as usize)?;
    }
    // A thread blocked on the network never checks the flag, so exit after a grace period.
    let mut signals = signal_hook::iterator::Signals::new(caught)?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().find(|_| IS_CATCHING.load(Ordering::Relaxed)) {
            thread::sleep(2 * GRACE);
            std::process::exit(128 + signal);
        }
    })?;
    Ok(())
}

/// From now on those signals are the business of a child that has the terminal.
pub fn leave_interrupts() {
    IS_CATCHING.store(false, Ordering::Relaxed);
}

/// The signal that asked the work to stop.
pub fn interrupt() -> Option<i32> {
    let signal = INTERRUPT.load(Ordering::Relaxed) as i32;
    (signal != 0 && IS_CATCHING.load(Ordering::Relaxed)).then_some(signal)
}

/// Not `ErrorKind::Interrupted`, which readers and writers take as a cue to retry.
pub fn check_interrupt() -> Result<()> {
    interrupt().map_or(Ok(()), |_| Err(Error::new("interrupted")))
}

/// A command as data, so that what is shown and what is run are the same thing.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub words: Vec<OsString>,
    /// The whole environment; `None` inherits ours.
    pub variables: Option<Variables>,
    pub folder: Option<PathBuf>,
}

impl Invocation {
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { words: vec![program.into()], ..Self::default() }
    }

    pub fn arg(mut self, word: impl Into<OsString>) -> Self {
        self.words.push(word.into());
        self
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        for word in words {
            self.words.push(word.into());
        }
        self
    }

    pub fn variables(self, variables: Variables) -> Self {
        Self { variables: Some(variables), ..self }
    }

    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.words[0])
    }

    pub fn command(&self) -> Command {
        let words = || self.words.iter().map(|word| redact(&word.to_string_lossy()));
        tracing::debug!("running {}", paths::quote_all(words()));
        let mut command = Command::new(self.program());
        command.args(&self.words[1..]);
        if let Some(variables) = &self.variables {
            command.env_clear().envs(variables);
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    /// Runs to the end, with both output streams captured as one.
    pub fn run(&self, limit: Duration) -> Result<Finished> {
        self.run_with(limit, |_| ())
    }

    /// As [`Self::run`]. If the time runs out, `at_limit` gets the child before that is ended.
    pub fn run_with(&self, limit: Duration, mut at_limit: impl FnMut(Pid)) -> Result<Finished> {
        // A file, not a pipe: a grandchild that keeps it open cannot hold us up.
        let file = tempfile::tempfile()?;
        let mut command = self.command();
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
        let started = Instant::now();
        let group = Group::spawn(command)?;
        let child = Pid::from_child(&group.0);
        let ending = group.wait_while(GRACE, || {
            let has_time = started.elapsed() < limit;
            if !has_time {
                at_limit(child);
            }
            has_time
        })?;
        let ending = ending.unwrap_or(Ending::TimedOut(limit));
        let output = String::from_utf8_lossy(&log::end(&file, log::LIMIT)?).into_owned();
        Ok(Finished { ending, output, log: Some(file), time: started.elapsed() })
    }

    /// Runs a tool that should succeed, and returns what it printed.
    pub fn output(&self, limit: Duration) -> Result<String> {
        let finished = self.run(limit)?;
        if finished.ending.is_success() {
            return finished.whole_output();
        }
        let Finished { ending, output, .. } = finished;
        let tool = paths::name(self.program());
        Err(Error::new(format!("{tool} {ending}: {}", last_lines(&output, 8))))
    }

    /// The command line alone, for a shell.
    pub fn line(&self) -> String {
        paths::quote_all(&self.words)
    }
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

#[derive(Debug)]
pub struct Finished {
    pub ending: Ending,
    /// The end of what it printed, to be shown.
    pub output: String,
    /// All of that, to be judged.
    log: Option<File>,
    pub time: Duration,
}

impl Finished {
    /// Of a child that the caller has run itself.
    pub fn new(ending: Ending, output: impl Into<String>, time: Duration) -> Self {
        Self { ending, output: output.into(), log: None, time }
    }

    fn all_printed(&self) -> Result<Box<dyn Read + '_>> {
        let Some(mut file) = self.log.as_ref() else { return Ok(Box::new(self.output.as_bytes())) };
        file.rewind()?;
        Ok(Box::new(file.take(file.metadata()?.len())))
    }

    pub fn has_printed(&self, text: &str) -> Result<bool> {
        Ok(text.is_empty() || files::holds(self.all_printed()?, text.as_bytes())?)
    }

    pub fn whole_output(&self) -> Result<String> {
        let mut bytes = Vec::new();
        self.all_printed()?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
}

impl Ending {
    pub fn is_success(self) -> bool {
        self == Self::Exited(0)
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(status.signal().unwrap_or(0)), Self::Exited)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signalled(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "crashed with {name}"),
                None => write!(f, "crashed with signal {signal}"),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
        }
    }
}

/// A child and everything it starts.
pub struct Group(Child);

impl Group {
    pub fn spawn(mut command: Command) -> Result<Self> {
        check_interrupt()?;
        keep_exit_codes();
        let child = command.process_group(0).spawn();
        child.map(Self).map_err(files::naming(Path::new(command.get_program())))
    }

    /// Waits for the child, then ends whatever it left running.
    pub fn wait(self, limit: Duration) -> Result<Ending> {
        let started = Instant::now();
        let ending = self.wait_while(GRACE, || started.elapsed() < limit)?;
        Ok(ending.unwrap_or(Ending::TimedOut(limit)))
    }

    /// As [`Self::wait`], for as long as `go_on` agrees; then the group has `grace` to end.
    pub fn wait_while(
        mut self,
        grace: Duration,
        mut go_on: impl FnMut() -> bool,
    ) -> Result<Option<Ending>> {
        let group = Pid::from_child(&self.0);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(self.0.wait()));
        // Ninja's jobs have groups of their own; it passes SIGTERM on to them.
        let ask_to_end = |grace: Duration| {
            _ = kill_process_group(group, Signal::TERM);
            let asked = Instant::now();
            while asked.elapsed() < grace && rustix::process::test_kill_process_group(group).is_ok()
            {
                thread::sleep(Duration::from_millis(10));
            }
        };
        let started = Instant::now();
        let ending = loop {
            // Waking often would cost a long build a hundredth of a processor.
            let pause = (started.elapsed() / 20).clamp(Duration::from_millis(25), LONGEST_PAUSE);
            if let Ok(status) = receiver.recv_timeout(pause) {
                break status.map(|status| Some(status.into())).map_err(Error::from);
            }
            if let Err(interrupted) = check_interrupt() {
                ask_to_end(GRACE);
                break Err(interrupted);
            }
            if !go_on() {
                ask_to_end(grace);
                break Ok(None);
            }
        };
        _ = kill_process_group(group, Signal::KILL);
        ending
    }
}
