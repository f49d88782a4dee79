//! How a command ends.

use std::io::ErrorKind;

use super::output;
use crate::sys::foreground::NotStarted;
use crate::sys::process::Ending;
use crate::sys::{Error, Result};

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine,
    /// The tree, build, runner or tests are at fault.
    Fault,
    Code(u8),
}

impl Exit {
    pub fn fault_if(is_at_fault: bool) -> Self {
        if is_at_fault { Self::Fault } else { Self::Fine }
    }

    /// As a shell would after the user's command.
    pub fn after(ending: Ending) -> Self {
        match ending {
            Ending::Exited(code) => Self::Code(code as u8),
            Ending::Signalled(signal) => Self::Code(128 + signal as u8),
            Ending::TimedOut(_) => Self::Fault,
        }
    }

    /// As a shell would, if the error is that the user's command could not be started.
    pub fn if_not_started(error: Error) -> Outcome {
        let Some(NotStarted(cause)) = error.find() else { return Err(error) };
        output::error(&error);
        Ok(Self::Code(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 }))
    }
}

pub type Outcome = Result<Exit>;

/// The exit code when `stage` could not do the job.
pub const UNABLE: u8 = 2;
