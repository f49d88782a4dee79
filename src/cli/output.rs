//! All output: results to stdout, all else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use tracing::Level;

use crate::report::{self, Finding, Palette, Severity};
use crate::sys::Result;

/// Prints a result. A closed pipe is no error; a full disk is.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

pub fn progress(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warning(warning: impl Display) {
    let label = progress_palette().severity(Severity::Warning, "warning");
    progress(format_args!("{label}: {warning}"));
}

pub fn error(error: impl Display) {
    let label = progress_palette().severity(Severity::Error, "error");
    progress(format_args!("{label}: {error}"));
}

/// Findings for a person: all of them with `-v`, and otherwise as much as can be read.
pub fn findings(findings: &[Finding], subject: &str) -> String {
    let render = if tracing::enabled!(Level::DEBUG) { report::text } else { report::brief };
    render(findings, subject, palette())
}

pub fn palette() -> Palette {
    palette_for(&io::stdout())
}

pub fn progress_palette() -> Palette {
    palette_for(&io::stderr())
}

fn palette_for(stream: &impl RawStream) -> Palette {
    Palette { colour: AutoStream::choice(stream) != ColorChoice::Never }
}

/// `-v`: from now on, each command that is run and each decision goes to stderr.
pub fn log_verbosely() {
    let log = tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(io::stderr);
    log.without_time().with_target(false).init();
}
