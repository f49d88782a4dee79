//! Why a request failed, as a type that the retry policy can judge.

use std::time::Duration;
use std::{fmt, io};

use ureq::http::StatusCode;

use crate::sys::Error;
use crate::sys::paths::show;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the server answered {status}{}", in_brackets(.explanation))]
    Status { status: StatusCode, explanation: Option<Explanation>, retry_after: Option<Duration> },
    #[error("{0}")]
    Untrusted(rustls::Error),
    /// The peer does not speak TLS, or none that we do.
    #[error("{0}")]
    Handshake(rustls::Error),
    #[error("{0}")]
    Silent(ureq::Error),
    #[error("{0}")]
    Connection(ureq::Error),
    #[error("the transfer was cut off after {done} bytes: {cause}")]
    CutOff { done: u64, cause: ureq::Error },
    /// The request cannot be made, however often it is tried.
    #[error("{0}")]
    Invalid(ureq::Error),
}

/// The server's own words.
#[derive(Debug)]
pub struct Explanation {
    /// The protocol's name for the error.
    pub code: Option<String>,
    pub message: String,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.code.iter().chain([&self.message]).filter(|part| !part.is_empty());
        write!(f, "{:.400}", parts.map(show).collect::<Vec<_>>().join(": "))
    }
}

fn in_brackets(text: &Option<Explanation>) -> String {
    text.as_ref().map(|text| format!(" ({text})")).unwrap_or_default()
}

impl Failure {
    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self { Some(status.as_u16()) } else { None }
    }

    fn of_tls(error: rustls::Error) -> Error {
        match error {
            rustls::Error::InvalidCertificate(_) => Error::of(Self::Untrusted(error))
                .help("SSL_CERT_FILE names the certificates to trust"),
            _ => Error::of(Self::Handshake(error)),
        }
    }

    /// Sorts the client's errors. One of our own, from reading an upload, comes back as it was.
    pub(super) fn classify(error: ureq::Error) -> Error {
        use ureq::Error::{BadUri, Http, InvalidProxyUrl, Io, Rustls, Timeout, TooManyRedirects};
        let failure = match error {
            Io(error) => match error.downcast::<Error>().map_err(io::Error::downcast) {
                Ok(ours) => return ours,
                Err(Ok(tls)) => return Self::of_tls(tls),
                Err(Err(other)) => Self::Connection(Io(other)),
            },
            Rustls(tls) => return Self::of_tls(tls),
            Timeout(_) => Self::Silent(error),
            BadUri(_) | Http(_) | InvalidProxyUrl | TooManyRedirects => Self::Invalid(error),
            _ => Self::Connection(error),
        };
        Error::of(failure)
    }
}
