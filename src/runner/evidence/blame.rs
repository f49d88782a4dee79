//! What a compile has to do with a failure. Only the run that failed is asked, never a repeat.

use super::recording::Action;
use crate::report::cause;
use crate::report::verdict::{Status, Verdict};
use crate::sys::Result;

/// The cause of a compile that hangs. It has no time in it, since each run has its own limit.
pub const OUT_OF_TIME: &str = "the time ran out in comgr";

/// Gives a failure the line that names its cause, from its output, its stacks and its compiles.
pub fn name_cause(verdict: &mut Verdict, actions: &[Action]) -> Result<()> {
    let (mut of_compile, mut outlived) = (None, Vec::new());
    for (index, action) in actions.iter().enumerate().filter(|(_, own)| own.has_failed()) {
        let log = action.log()?;
        if is_hanging(action, verdict) {
            of_compile = Some(OUT_OF_TIME.into());
        } else if was_outlived(action, &actions[index + 1..], verdict) {
            outlived.extend(cause::all(&log));
        } else {
            of_compile = cause::likely(&log);
        }
    }
    outlived.retain(|line| Some(line) != of_compile.as_ref());
    verdict.name_cause(of_compile);
    // The program may have printed that log.
    verdict.cause.take_if(|cause| outlived.iter().any(|line| cause::is_same(line, cause)));
    Ok(())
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
