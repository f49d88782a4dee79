use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, HomeFlag, seconds};
use super::output;
use crate::report;
use crate::sys::paths::show;
use crate::sys::process;
use crate::triage::replay::{self, Options, Reduced, Replayed, Report};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  stage replay stage-test/kernels/failures/warp-hip staging\n  \
                        stage replay warp-hip staging --reduce"
)]
pub struct Args {
    /// The folder of one failure
    bundle: PathBuf,
    /// The tree
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Shrink the backend's input with the tree's llvm-reduce
    #[arg(long)]
    reduce: bool,
    /// The folder for the result of --reduce
    #[arg(short, long, value_name = "DIR", default_value = "stage-replay", requires = "reduce")]
    output: PathBuf,
    /// The limit for each step of a compile, and for llvm-reduce
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "600")]
    timeout: Duration,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    home: HomeFlag,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let input = super::input::open(&args.prefix)?;
    let reduce_into = args.reduce.then_some(args.output);
    let options = Options { store: args.home.cache_dir, reduce_into, limit: args.timeout };
    let result = replay::replay(&args.bundle, &input.root, &options)?;
    output::print(if args.format.is_json() { report::json(&result) } else { text(&result) })?;
    let fails =
        |one: &Replayed| matches!(one.outcome, replay::Outcome::Same | replay::Outcome::Another);
    let is_open = !result.ok && !result.compiles.iter().any(fails);
    Ok(if is_open { Exit::Code(super::exit::UNABLE) } else { Exit::fault_if(!result.ok) })
}

fn text(result: &Report) -> String {
    let mut text = String::new();
    for Replayed { outcome, isa, recorded, now, reason } in &result.compiles {
        let outcome = match outcome {
            replay::Outcome::Same => "the same failure",
            replay::Outcome::Another => "another failure",
            replay::Outcome::Gone => "the failure is gone",
            replay::Outcome::Unknown => "no answer",
        };
        let target = show(isa.rsplit("--").next().unwrap_or_default());
        _ = writeln!(text, "{outcome}: {}, for {target}\n  was: {recorded}", show(&result.title));
        now.iter().for_each(|now| _ = writeln!(text, "  now: {now}"));
        reason.iter().for_each(|reason| _ = writeln!(text, "  why: {reason}"));
    }
    if let Some(Reduced { file, lines, lines_before, complete, command }) = &result.reduced {
        let remark = if *complete { "" } else { ", until llvm-reduce was stopped" };
        _ = writeln!(text, "reduced from {lines_before} to {lines} lines{remark}: {}", show(file));
        _ = writeln!(text, "  {command}");
    }
    text
}
