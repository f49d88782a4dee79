use std::path::PathBuf;
use std::time::Duration;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, HomeFlag, seconds};
use super::output;
use crate::format::prose::some_of;
use crate::model::rocm::GpuTarget;
use crate::report;
use crate::runner::smoke::{self, Options, Status, Step};
use crate::runner::virtual_gpu::VirtualGpu;
use crate::sys::paths::show;
use crate::sys::process;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage smoke staging --gpu gfx942\n  \
                        stage smoke staging --virtual-gpu gfx942,gfx1100")]
pub struct Args {
    /// The tree
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Compile for these targets [default: the virtual GPUs, the stack's, or gfx90a]
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// Start the tree's runtime on these virtual GPUs, which load code and execute no kernel
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    virtual_gpu: Vec<VirtualGpu>,
    /// As --virtual-gpu, with the GPUs of the runner that `stage doctor --save FILE` recorded
    #[arg(long, value_name = "FILE", conflicts_with = "virtual_gpu")]
    host: Option<PathBuf>,
    /// Fail if no kernel can be launched on a real GPU
    #[arg(long, conflicts_with_all = ["virtual_gpu", "host"])]
    require_gpu: bool,
    /// The time limit of each step
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    home: HomeFlag,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let options = Options {
        store: args.home.cache_dir,
        gpus: args.gpu,
        virtual_gpus: match &args.host {
            Some(file) => VirtualGpu::of_saved_host(file)?,
            None => args.virtual_gpu,
        },
        require_gpu: args.require_gpu,
        limit: args.timeout,
    };
    let input = super::input::open(&args.prefix)?;
    let result = smoke::smoke(&input.root, &options)?;
    output::print(if args.format.is_json() {
        report::json(&result)
    } else {
        let steps: String = result.steps.iter().map(line).collect();
        let gpus = some_of(&result.virtual_gpus, 8);
        let caveat = result.caveat.map(|caveat| format!("\non virtual GPUs ({gpus}): {caveat}\n"));
        steps
            + &caveat.unwrap_or_default()
            + "\n"
            + &report::text(&result.findings, &show(&args.prefix), output::palette())
    })?;
    Ok(Exit::fault_if(report::fails(&result.findings, false)))
}

fn line(step: &Step) -> String {
    let status = match step.status {
        Status::Passed => "passed",
        Status::Failed => "FAILED",
        Status::Skipped => "skipped",
    };
    let colon = if step.subject.is_empty() { "" } else { ": " };
    format!("{status:<8} {:<10} {}{colon}{}\n", step.name, step.subject, step.detail)
}
