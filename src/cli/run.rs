use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::exit::{Exit, Outcome};
use super::flags::{HomeFlag, seconds};
use super::output;
use crate::format::prose::some_of;
use crate::model::host::Host;
use crate::report::stacks::ProcessStacks;
use crate::report::{self, Finding};
use crate::runner::evidence::{self, Dumped};
use crate::runner::run::{Harness, Options, Ran, Settings};
use crate::runner::virtual_gpu::{NOT_EXECUTED, VirtualGpu};
use crate::sys::paths::show;
use crate::sys::process::{Ending, Invocation};
use crate::sys::{Result, files, foreground};

/// What test drivers take for a skipped test, and the virtual GPU ends a process with.
const SKIPPED: i32 = 77;
const CRASHES: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage run staging --dump logs -- ./saxpy\n  \
                        stage run staging --virtual-gpu gfx942 -- ./saxpy")]
pub struct Args {
    /// The tree
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Run on these virtual GPUs, which load code and execute no kernel
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    virtual_gpu: Vec<VirtualGpu>,
    /// Hide /opt/rocm* altogether; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    /// Keep the log, inputs and results of comgr's actions in DIR; after a failure it is a bundle
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// ROCm libraries in DIR are yours, not the host's
    #[arg(long, value_name = "DIR")]
    allow: Vec<PathBuf>,
    /// End the command after this time, and print its stacks [default: 300 on virtual GPUs]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Also write the result to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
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
    let input = super::input::open(&args.prefix)?;
    let harness = Harness::new(&input.root, &host, &options)?;
    let command = Invocation { words: args.command, ..Invocation::default() };
    if let Some(file) = args.json.as_deref().filter(|file| !is_stream(file)) {
        // Known before the command runs, and an earlier result cannot pass for this one.
        drop(files::begin(file)?);
        files::optional(fs_err::remove_file(file))?;
    }
    let settings = Settings {
        virtual_gpus: &args.virtual_gpu,
        dump: args.dump.as_deref(),
        recording: None,
        limit: args.timeout,
    };
    let dumped = evidence::run_with_dump(&harness, &host, &options, &command, settings);
    let Dumped { ran, bundle } = match dumped {
        Ok(dumped) => dumped,
        Err(error) => return Exit::if_not_started(error),
    };
    print(&ran, &command, &args.virtual_gpu);
    match bundle.zip(args.dump.as_ref()) {
        Some((Ok(cause), folder)) => {
            cause.iter().for_each(|cause| output::progress(format_args!("cause: {cause}")));
            output::progress(format_args!("evidence and repro.sh: {}", show(folder)));
        }
        Some((Err(error), _)) => output::warning(format_args!("no bundle: {error}")),
        None => {}
    }
    if let Some(file) = &args.json {
        save(&report::json(&Json::of(&ran, &args.virtual_gpu)), file)?;
    }
    if let Ending::Signalled(signal) = ran.ending {
        drop(input);
        foreground::die_of(signal);
    }
    let is_skipped = ran.rehearsal.is_some_and(|rehearsal| rehearsal.unknown_request.is_some());
    let fails = report::fails(&ran.findings, false);
    Ok(match ran.ending {
        Ending::Exited(0) => Exit::fault_if(fails),
        Ending::Exited(SKIPPED) if is_skipped && fails => Exit::Fault,
        other => Exit::after(other),
    })
}

fn print(ran: &Ran, command: &Invocation, virtual_gpus: &[VirtualGpu]) {
    let Ran { ending, findings, stacks, rehearsal } = ran;
    stacks.iter().for_each(output::progress);
    let program = show(command.program());
    match ending {
        Ending::TimedOut(_) => {
            output::error(format_args!("{program} {ending}; --timeout sets the limit"));
        }
        Ending::Signalled(signal) if stacks.is_empty() && CRASHES.contains(signal) => {
            output::progress(format_args!("{program} {ending}; no stack was recorded"));
        }
        _ => {}
    }
    if let Some(rehearsal) = rehearsal {
        let gpus = some_of(virtual_gpus, 8);
        output::progress(format_args!("on virtual GPUs ({gpus}): {}", rehearsal.summary()));
        rehearsal.kernels.iter().for_each(|name| tracing::debug!("kernel {}", show(name)));
    }
    if !findings.is_empty() {
        output::progress(
            report::text(findings, "stage run", output::progress_palette()).trim_end(),
        );
    }
}

#[derive(Serialize)]
struct Json<'a> {
    /// The command's own. One of these three is not null.
    exit_code: Option<i32>,
    signal: Option<i32>,
    timed_out_after: Option<f64>,
    findings: &'a [Finding],
    stacks: &'a [ProcessStacks],
    #[serde(flatten)]
    rehearsal: Option<RehearsalJson<'a>>,
}

#[derive(Serialize)]
struct RehearsalJson<'a> {
    virtual_gpus: Vec<String>,
    caveat: &'static str,
    kernels: &'a [String],
    unknown_request: Option<String>,
}

impl<'a> Json<'a> {
    fn of(ran: &'a Ran, virtual_gpus: &[VirtualGpu]) -> Self {
        let (exit_code, signal, timed_out_after) = match ran.ending {
            Ending::Exited(code) => (Some(code), None, None),
            Ending::Signalled(signal) => (None, Some(signal), None),
            Ending::TimedOut(limit) => (None, None, Some(limit.as_secs_f64())),
        };
        let rehearsal = ran.rehearsal.as_ref().map(|rehearsal| RehearsalJson {
            virtual_gpus: virtual_gpus.iter().map(ToString::to_string).collect(),
            caveat: NOT_EXECUTED,
            kernels: &rehearsal.kernels,
            unknown_request: rehearsal.unknown_request.as_ref().map(ToString::to_string),
        });
        let (findings, stacks) = (&ran.findings[..], &ran.stacks[..]);
        Self { exit_code, signal, timed_out_after, findings, stacks, rehearsal }
    }
}

/// Such as a pipe or `/dev/fd/3`, which is written to and not replaced.
fn is_stream(file: &Path) -> bool {
    let is_link_to_descriptor = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"]
        .iter()
        .any(|start| file.starts_with(start));
    is_link_to_descriptor || file.metadata().is_ok_and(|own| !own.is_file() && !own.is_dir())
}

fn save(json: &str, file: &Path) -> Result<()> {
    if is_stream(file) {
        return Ok(fs_err::OpenOptions::new()
            .append(true)
            .open(file)?
            .write_all(json.as_bytes())?);
    }
    files::replace(file, json.as_bytes(), 0o644)
}
