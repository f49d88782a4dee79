//! The one door for output: results to stdout, all else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crate::report::{Palette, Severity};
use crate::sys::environment;

/// Prints a result. A closed pipe is no error; a full disk is.
pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn progress(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warning(warning: impl Display) {
    progress(format_args!(
        "{}: {warning}",
        palette_for(&io::stderr()).severity(Severity::Warning, "warning")
    ));
}

pub fn error(error: impl Display) {
    progress(format_args!(
        "{}: {error}",
        palette_for(&io::stderr()).severity(Severity::Error, "error")
    ));
}

pub fn palette() -> Palette {
    palette_for(&io::stdout())
}

pub fn progress_palette() -> Palette {
    palette_for(&io::stderr())
}

fn palette_for(stream: &impl IsTerminal) -> Palette {
    let is_dumb = environment::get("TERM").is_some_and(|term| term == "dumb");
    Palette { colour: stream.is_terminal() && environment::get("NO_COLOR").is_none() && !is_dumb }
}
