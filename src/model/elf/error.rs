//! Why a file cannot be read or edited.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] crate::sys::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}

impl From<goblin::error::Error> for Error {
    fn from(error: goblin::error::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(super) fn corrupt<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Corrupt(cause.into()))
}
