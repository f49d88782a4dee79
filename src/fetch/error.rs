//! Why something cannot be fetched.

use crate::format::digest::Digest;
use crate::sys::Error;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{0} is not in the store, and --offline forbids fetching it")]
    Offline(String),
    #[error(
        "{name} does not have the expected SHA-256\n  expected: {expected}\n  received: {found}"
    )]
    Checksum { name: String, expected: Digest, found: Digest },
    #[error("cannot fetch {name}: {}", cause.message())]
    Failed {
        name: String,
        #[source]
        cause: Error,
    },
}

/// "cannot fetch NAME: CAUSE", with the cause's help.
pub fn failed(name: &str, cause: Error) -> Error {
    let help = cause.advice().map(str::to_owned);
    help.into_iter().fold(Error::of(FetchError::Failed { name: name.into(), cause }), Error::help)
}
