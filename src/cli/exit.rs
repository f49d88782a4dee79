//! How a command ends.

use crate::sys::Result;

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
}

pub type Outcome = Result<Exit>;

/// The exit code when `stage` could not do the job.
pub const UNABLE: u8 = 2;
