//! What a compile has to do with a failure. Only the run that failed is asked, never a repeat.

use super::recording::Action;
use crate::report::cause;
use crate::report::stacks::ProcessStacks;
use crate::report::verdict::{Status, Verdict};
use crate::sys::Result;
use crate::sys::process::Ending;

/// The cause of a compile that hangs. It has no time in it, since each run has its own limit.
pub const OUT_OF_TIME: &str = "the time ran out in comgr";

/// Gives a failure the line that names its cause, from its output, its stacks and its compiles.
pub fn name_cause(verdict: &mut Verdict, actions: &[Action]) -> Result<()> {
    let mut last = verdict.clone();
    if verdict.status != Status::Crashed {
        last.stacks.retain(|process| !was_survived(process, actions));
    }
    let (mut of_compile, mut outlived) = (None, Vec::new());
    for (index, action) in actions.iter().enumerate().filter(|(_, own)| own.has_failed()) {
        let (log, later) = (action.log()?, &actions[index + 1..]);
        if is_hanging(action, verdict) {
            of_compile = Some(OUT_OF_TIME.into());
        } else if was_outlived(action, later, &last) || was_a_trial(action, later, &last)? {
            outlived.extend(cause::all(&log));
        } else {
            of_compile = cause::likely(&log);
        }
    }
    outlived.retain(|line| Some(line) != of_compile.as_ref());
    last.name_cause(of_compile.clone());
    // A crash that was survived may have printed its assertion.
    let has_crashed = |own: &Verdict| own.stacks.iter().any(|process| process.signal.is_some());
    if has_crashed(verdict) && !has_crashed(&last) && verdict.cause.is_none() {
        last.cause = last.cause.map(|cause| of_compile.unwrap_or(cause));
    }
    // The program may have printed that log.
    let is_outlived = |cause: &String| outlived.iter().any(|line| cause::is_same(line, cause));
    verdict.cause = last.cause.filter(|cause| !is_outlived(cause));
    Ok(())
}

/// Whether a process crashed and the test went on to compile, as after a death test.
fn was_survived(process: &ProcessStacks, actions: &[Action]) -> bool {
    let is_later = |action: &Action| {
        action.process != process.pid as u64 && action.nanoseconds > process.nanoseconds
    };
    process.signal.is_some() && process.nanoseconds.is_some() && actions.iter().any(is_later)
}

/// Whether the test went on from a failed compile to one that passed. A process that has printed
/// the error may still report it with its exit code.
fn was_a_trial(action: &Action, later: &[Action], verdict: &Verdict) -> Result<bool> {
    let Some(error) = cause::likely(&action.log()?) else { return Ok(false) };
    let is_printed = cause::all(&verdict.output).any(|line| cause::is_same(&line, &error));
    for next in later.iter().filter(|next| next.test == action.test) {
        if (next.process != action.process || !is_printed) && next.has_made_own_code()? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the program got past a failed action, to crash or hang elsewhere. An exit code may
/// report any earlier failure.
fn was_outlived(action: &Action, later: &[Action], verdict: &Verdict) -> bool {
    let has_gone_on = later.iter().any(|next| next.process == action.process);
    match verdict.status {
        _ if action.status.is_none() => false,
        Status::TimedOut => true,
        _ if verdict.stacks.iter().any(|process| process.signal.is_some()) => {
            has_gone_on || signal_of(action, verdict).is_none()
        }
        Status::Crashed => has_gone_on,
        _ => false,
    }
}

fn signal_of(action: &Action, verdict: &Verdict) -> Option<i32> {
    verdict.stacks.iter().find(|process| process.pid as u64 == action.process)?.signal
}

/// The signal that the process crashed with, if it did so in this action.
pub fn crash_in(action: &Action, verdict: &Verdict) -> Option<i32> {
    signal_of(action, verdict).filter(|_| action.status.is_none())
}

/// All that is known of an action which never returned.
pub fn ending_in(action: &Action, verdict: &Verdict) -> Option<String> {
    let crash = crash_in(action, verdict).map(|own| format!("comgr {}", Ending::Signalled(own)));
    crash.or_else(|| action.status.is_none().then(|| "the process ended in comgr".into()))
}

/// Whether the process was ended from outside while it was in this action.
pub fn was_cut_off(action: &Action, verdict: &Verdict) -> bool {
    action.status.is_none()
        && matches!(verdict.status, Status::TimedOut | Status::Crashed)
        && signal_of(action, verdict).is_none()
        && cause::certain(&verdict.output).is_none()
}

pub fn is_hanging(action: &Action, verdict: &Verdict) -> bool {
    let was_alive = verdict.stacks.is_empty()
        || verdict.stacks.iter().any(|process| process.pid as u64 == action.process);
    verdict.status == Status::TimedOut && was_alive && was_cut_off(action, verdict)
}
