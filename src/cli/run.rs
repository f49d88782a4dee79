use std::ffi::OsString;
use std::path::PathBuf;

use super::flags::HomeFlag;
use super::{Exit, Outcome, output};
use crate::format::report;
use crate::model::host::Host;
use crate::runner::run::{Harness, Options};
use crate::sys::foreground;
use crate::sys::process::{Ending, Invocation};

/// Run a command against a tree, and fail if it loads anything of the host's ROCm
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage run staging --dump logs -- ./saxpy")]
pub struct Args {
    /// The tree
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Hide /opt/rocm* altogether; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    /// Switch on comgr's logs and temporary files, and keep them in DIR
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// ROCm libraries in DIR are yours, not the host's
    #[arg(long, value_name = "DIR")]
    allow: Vec<PathBuf>,
    #[command(flatten)]
    home: HomeFlag,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    let options = Options {
        store: args.home.cache_dir,
        allow: args.allow,
        isolate: args.isolate,
        ..Options::default()
    };
    let host = Host::new(None)?;
    let harness = Harness::new(&args.prefix, &host, &options)?;
    let command = Invocation { words: args.command, ..Invocation::default() };
    let (ending, findings) = match harness.run_in_foreground(&command, args.dump.as_deref()) {
        Ok(ran) => ran,
        Err(error) => {
            let Some(foreground::NotStarted(cause)) = error.find() else { return Err(error) };
            output::error(&error);
            // As a shell would.
            let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
            return Ok(Exit::Code(if is_missing { 127 } else { 126 }));
        }
    };
    if !findings.is_empty() {
        output::progress(
            report::text(&findings, "stage run", output::progress_palette()).trim_end(),
        );
    }
    Ok(match ending {
        Ending::Exited(0) => Exit::fault_if(report::fails(&findings, false)),
        Ending::Exited(code) => Exit::Code(code as u8),
        Ending::Signalled(signal) => {
            foreground::die_of(signal);
            Exit::Code(128 + signal as u8)
        }
        Ending::TimedOut(_) => Exit::Fault,
    })
}
