//! The error of the whole crate: what went wrong, why, whose fault it is, and what to do.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is. The exit code follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The tree, build, runner or tests.
    Subject,
    /// `stage` could not do the job: a wrong flag or recipe, the network, the disk.
    Circumstances,
    /// The work was stopped because other work had failed.
    Nobody,
}

/// Callers that must tell errors apart ask for a typed cause with [`Error::find`].
#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    /// Stands in front of the cause.
    message: Option<String>,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
    help: Option<String>,
    blame: Blame,
}

impl Error {
    fn from_parts(message: Option<String>, cause: Option<Arc<dyn StdError + Send + Sync>>) -> Self {
        Self(Box::new(Parts { message, cause, help: None, blame: Blame::Circumstances }))
    }

    /// `stage` could not do the job.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::from_parts(Some(message.to_string()), None)
    }

    /// The tree, build, runner or tests are at fault.
    pub fn fault(message: impl fmt::Display) -> Self {
        Self::new(message).blaming(Blame::Subject)
    }

    /// An error with a typed cause.
    pub fn of(cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::from_parts(None, Some(Arc::new(cause)))
    }

    /// Says what was being done, or to which file: "CONTEXT: CAUSE".
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        let (help, blame) = (self.0.help.take(), self.0.blame);
        let (message, cause) = (Some(context.to_string()), Some(Arc::new(self) as Arc<_>));
        Self(Box::new(Parts { message, cause, help, blame }))
    }

    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    pub fn blaming(mut self, blame: Blame) -> Self {
        self.0.blame = blame;
        self
    }

    pub fn blame(&self) -> Blame {
        self.0.blame
    }

    /// The message and its causes, without the help.
    pub fn message(&self) -> String {
        let cause = self.0.cause.as_ref().map(ToString::to_string);
        self.0.message.iter().cloned().chain(cause).collect::<Vec<_>>().join(": ")
    }

    pub fn advice(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The first cause of the type `T`.
    pub fn find<T: StdError + 'static>(&self) -> Option<&T> {
        std::iter::successors(self.source(), |cause| (*cause).source())
            .find_map(|cause| cause.downcast_ref())
    }

    /// What the operating system answered, if that is the cause.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.find().map(io::Error::kind)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        self.advice().map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.cause.as_deref()?)
    }
}

/// One of ours that has passed through a reader or a writer comes back whole.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::of)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind().unwrap_or(io::ErrorKind::InvalidData), error)
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

impl<F> From<tempfile::PersistError<F>> for Error {
    fn from(error: tempfile::PersistError<F>) -> Self {
        error.error.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, thiserror::Error)]
    #[error("status {0}")]
    struct Status(u16);

    #[test]
    fn context_keeps_the_cause_the_blame_and_one_help_line() {
        let inner = Error::of(Status(503)).help("try later").blaming(Blame::Subject);
        let error = inner.context("a.tar").context("llvm");
        assert_eq!(error.to_string(), "llvm: a.tar: status 503\n  help: try later");
        assert_eq!(error.find(), Some(&Status(503)));
        assert_eq!(error.blame(), Blame::Subject);
    }

    #[test]
    fn a_trip_through_an_io_error_loses_nothing() {
        let error = Error::from(io::Error::from(io::ErrorKind::NotFound)).context("x").help("y");
        let passed = io::Error::from(error.clone());
        assert_eq!(passed.kind(), io::ErrorKind::NotFound);
        let back = Error::from(passed);
        assert_eq!((back.message(), back.advice()), (error.message(), Some("y")));
    }
}
