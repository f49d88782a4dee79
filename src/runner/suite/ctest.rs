//! Starting and judging one test of a CTest project, as CTest would.

use std::ffi::OsStr;
use std::fs::TryLockError;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::background::Background;
use super::context::Context;
use super::launch::{Ended, Folder, Launch};
use super::plan::Test;
use super::relocate::Moves;
use crate::cmake::ctest::{Regex, Rules};
use crate::model::elf::MAGIC;
use crate::model::environment::variables::Changes;
use crate::report::verdict::{Status, Verdict};
use crate::sys::environment::Variables;
use crate::sys::paths::{self, show};
use crate::sys::process::{self, Ending, Finished, Invocation};
use crate::sys::{Result, files, log};

const PAUSE: Duration = Duration::from_millis(50);
/// In an attempt's folder: all that the test printed.
const LOG: &str = "output";
const MATCHED_LIMIT: u64 = 1024 * files::MEGABYTE;
/// Where CTest looks for a program, beside the place that the test names.
const CONFIGURATIONS: [&str; 5] = ["", "Release", "Debug", "MinSizeRel", "RelWithDebInfo"];

/// Adds the test's variables to `changes`. The error is the verdict of one that cannot start.
pub fn launch(
    context: &Context<'_>,
    test: &Test,
    rules: &Rules,
    changes: &mut Changes,
) -> Result<Launch, Box<Verdict>> {
    let not_run = |why: String| Err(Verdict::new(Status::NotBuilt, why).into());
    if rules.is_disabled {
        return Err(Verdict::new(Status::Skipped, "it is disabled").into());
    }
    if let Some(file) = rules.missing_file(test.folder()) {
        return not_run(format!("Unable to find required file: {}", show(file)));
    }
    if !test.folder().is_dir() {
        return not_run(format!("its working folder is missing: {}", show(test.folder())));
    }
    let variables = changes.applied_to(context.harness.variables());
    let named = test.words.first().map_or(Path::new(""), |word| Path::new(&word.0));
    if named == Path::new("NOT_AVAILABLE") {
        let cause = "its command depends on the build configuration; \
                     name the project's source, or a build folder of one configuration (-G Ninja)";
        return not_run(cause.into());
    }
    let Some(program) = find_program(named, test.folder(), &variables) else {
        return not_run(format!("Unable to find executable: {}", show(named)));
    };
    match rules.changes(&variables) {
        Ok(own) => changes.0.extend(own.0),
        Err(setting) => return not_run(format!("bad ENVIRONMENT_MODIFICATION: {}", show(setting))),
    }

    let mut command = test.command();
    command.words[0] = program.clone().into();
    // CTest also runs a script that has no `#!` line.
    if !can_start(&program) {
        let shell = Invocation::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]);
        command = shell.args(command.words).folder(test.folder());
    }
    Ok(Launch { command, limit: context.limit_of(rules.limit) })
}

/// Unlike the harness's `run`, it lets what the test has started live on for later tests. The
/// output is left in `folder`.
pub fn run(
    context: &Context<'_>,
    test: &Test,
    rules: &Rules,
    launch: &Launch,
    changes: &Changes,
    folder: &Folder,
    id: &str,
) -> Result<Ended> {
    let watched = context.harness.prepare(&launch.command, changes)?;
    let output = fs_err::File::create(folder.file(LOG)?)?.into_file();
    _ = output.lock();
    let mut command = watched.invocation.command();
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
    let started = Instant::now();
    let child = command.spawn().map_err(files::naming(watched.invocation.program()))?;
    drop(command);
    let group = Pid::from_child(&child);
    let ending = wait(context, child, rules, launch.limit, folder);
    let has_hung = matches!(ending, Ok(Ending::TimedOut(_)));
    let hung = if has_hung { watched.hung_from(group) } else { Vec::new() };
    if has_hung || ending.is_err() {
        _ = kill_process_group(group, Signal::KILL);
    }
    let finished = Finished::new(ending?, "", started.elapsed());
    let findings = context.harness.watch.findings(&watched.log.read(|_| true)?);
    let crashed = (!finished.ending.is_success()).then(|| watched.log.stacks.crashed(None));
    let stacks = [crashed.unwrap_or_default(), hung].concat();
    // A daemon leaves its group, so a set-up counts as having left one.
    let has_left_any = test_kill_process_group(group).is_ok() || !test.links.sets_up.is_empty();
    let background = has_left_any.then(|| Background::new(watched.log, id, &findings));
    Ok(Ended { finished, findings, stacks, background })
}

fn wait(
    context: &Context<'_>,
    mut child: Child,
    rules: &Rules,
    mut limit: Duration,
    folder: &Folder,
) -> Result<Ending> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));
    let (mut since, mut next) = (Instant::now(), rules.limit_after.as_ref());
    loop {
        if let Ok(status) = receiver.recv_timeout(PAUSE) {
            if rules.reads_output() {
                await_writers(folder, limit.saturating_sub(since.elapsed()).min(context.limit))?;
            }
            return Ok(match Ending::from(status?) {
                // bubblewrap reports a signal as a shell does.
                Ending::Exited(code @ 129..=159) if context.options.isolate => {
                    Ending::Signalled(code - 128)
                }
                ending => ending,
            });
        }
        process::check_interrupt()?;
        if let Some((later, patterns)) = next
            && Regex::first_found(patterns, &output_to_match(context, rules, folder)?).is_some()
        {
            (since, limit, next) = (Instant::now(), context.limit_of(Some(*later)), None);
        }
        if since.elapsed() > limit {
            return Ok(Ending::TimedOut(limit));
        }
    }
}

/// CTest also judges what a test's children print after it has ended. The log is locked for as long
/// as any of them has it open.
fn await_writers(folder: &Folder, limit: Duration) -> Result<()> {
    let (log, started) = (files::open(&folder.join(LOG))?.0, Instant::now());
    while matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock))
        && started.elapsed() < limit
    {
        process::check_interrupt()?;
        std::thread::sleep(PAUSE / 10);
    }
    Ok(())
}

fn find_program(named: &Path, folder: &Path, variables: &Variables) -> Option<PathBuf> {
    let (holder, name) = (paths::parent(named), named.file_name()?);
    let near = CONFIGURATIONS.iter().map(|kind| folder.join(holder).join(kind).join(name));
    let path = variables.get(OsStr::new("PATH")).filter(|_| holder.as_os_str().is_empty());
    let on_path = path.into_iter().flat_map(std::env::split_paths).map(|bin| bin.join(name));
    let found = near.chain(on_path).find(|file| file.is_file() && files::is_executable(file));
    found.map(|file| file.components().collect())
}

fn can_start(program: &Path) -> bool {
    let mut head = [0; 4];
    let is_read =
        files::open(program).is_ok_and(|(mut file, _)| file.read_exact(&mut head).is_ok());
    is_read && (head[..] == MAGIC[..] || head.starts_with(b"#!"))
}

/// In a built folder, with the paths as they were where its patterns were written.
fn output_to_match(context: &Context<'_>, rules: &Rules, folder: &Folder) -> Result<Vec<u8>> {
    let output = files::tail(&folder.join(LOG), MATCHED_LIMIT)?;
    let Some(built) = &context.suite.built else { return Ok(output) };
    let (build, tree) = (context.output.build(), &context.harness.tree.root);
    let plain = context.harness.plain_name(&build)?;
    let mut places =
        [built.places(&build, tree), built.places(&plain, &context.toolchain.root)].concat();
    // Of several old names for one place, the first counts.
    places.sort_by_cached_key(|(old, _)| !rules.has_pattern_with(old));
    let back = Moves::new(places.into_iter().map(|(old, new)| (new, old)).collect());
    Ok(back.in_text(&output, |new| new.starts_with(&build) || new.starts_with(&plain)))
}

pub fn judge(
    context: &Context<'_>,
    command: &Invocation,
    rules: &Rules,
    finished: Finished,
    folder: &Folder,
) -> Result<Verdict> {
    let (file, metadata) = files::open(&folder.join(LOG))?;
    let end = log::end(&file, log::LIMIT)?;
    let output = format!("Test command: {}\n{}", command.line(), String::from_utf8_lossy(&end));
    let verdict = match finished.ending {
        ending if !rules.reads_output() => rules.judge(ending, &[]),
        ending if metadata.len() <= MATCHED_LIMIT => {
            rules.judge(ending, &output_to_match(context, rules, folder)?)
        }
        ending @ Ending::TimedOut(_) => rules.judge(ending, &end),
        _ => Verdict::new(Status::Failed, "it printed over 1 GiB, too much to match"),
    };
    Ok(verdict.with_output(output))
}
