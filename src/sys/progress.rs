//! What long work says about itself while it runs. The CLI draws it.

use std::fmt;

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase<'a> {
    Resolving,
    Fetching,
    Downloading,
    Importing,
    WaitingForBuild,
    WaitingForOutput,
    Configuring,
    Building,
    Compiling,
    Running,
    RunningTarget(&'a str),
    CollectingEvidence,
}

impl fmt::Display for Phase<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Resolving => "resolving",
            Self::Fetching => "fetching",
            Self::Importing => "copying into the store",
            Self::Downloading => "downloading",
            Self::WaitingForBuild => "waiting for another build of it",
            Self::WaitingForOutput => "waiting for another run in its output folder",
            Self::Configuring => "configuring",
            Self::Building => "building",
            Self::Compiling => "compiling",
            Self::Running => "running",
            Self::RunningTarget(target) => return write!(f, "running {target}"),
            Self::CollectingEvidence => "collecting evidence",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// `subject` has begun a phase.
    Phase {
        subject: &'a str,
        doing: Phase<'a>,
    },
    /// Bytes of a download, or steps of a build.
    Count {
        subject: &'a str,
        done: u64,
        total: u64,
    },
    /// With no `result`, the subject only leaves the display.
    Done {
        subject: &'a str,
        result: Option<&'a str>,
    },
    /// A line for the log.
    Note(&'a str),
    Warning(&'a str),
    /// `subject` has failed, and other work may go on.
    Failure {
        subject: &'a str,
        error: &'a Error,
    },
}

pub type Progress<'a> = &'a (dyn Fn(Event<'_>) + Sync);

/// Shows `subject` as busy for as long as `work` takes.
pub fn during<T>(
    progress: Progress<'_>,
    subject: &str,
    doing: Phase<'_>,
    work: impl FnOnce() -> T,
) -> T {
    progress(Event::Phase { subject, doing });
    let result = work();
    progress(Event::Done { subject, result: None });
    result
}
