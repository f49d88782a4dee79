use std::ffi::OsString;
use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::HomeFlag;
use super::output;
use crate::format::prose::some_of;
use crate::model::host::Host;
use crate::report;
use crate::runner::run::{self, Harness, Options, Ran};
use crate::runner::virtual_gpu::VirtualGpu;
use crate::sys::foreground;
use crate::sys::paths::show;
use crate::sys::process::{Ending, Invocation};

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
    let input = super::input::open(&args.prefix)?;
    let harness = Harness::new(&input.root, &host, &options)?;
    let command = Invocation { words: args.command, ..Invocation::default() };
    let ran = run::run(&harness, &command, &args.virtual_gpu, args.dump.as_deref());
    let Ran { ending, findings, rehearsal } = match ran {
        Ok(ran) => ran,
        Err(error) => return Exit::if_not_started(error),
    };
    if let Some(rehearsal) = rehearsal {
        let gpus = some_of(&args.virtual_gpu, 8);
        output::progress(format_args!("on virtual GPUs ({gpus}): {}", rehearsal.summary()));
        rehearsal.kernels.iter().for_each(|name| tracing::debug!("kernel {}", show(name)));
    }
    if !findings.is_empty() {
        output::progress(
            report::text(&findings, "stage run", output::progress_palette()).trim_end(),
        );
    }
    if let Ending::Signalled(signal) = ending {
        drop(input);
        foreground::die_of(signal);
    }
    Ok(match ending {
        Ending::Exited(0) => Exit::fault_if(report::fails(&findings, false)),
        other => Exit::after(other),
    })
}
