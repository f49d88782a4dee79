use std::path::PathBuf;

use super::exit::{Exit, Outcome, UNABLE};
use super::flags::FormatFlag;
use super::output;
use crate::report;
use crate::runner::suite::Summary;
use crate::sys::paths::show;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stage summary stage-test/*-shard-* >> \"$GITHUB_STEP_SUMMARY\""
)]
pub struct Args {
    /// Output folders of `stage test`, or their results.json
    #[arg(required = true)]
    results: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let summary = Summary::read(&args.results)?;
    output::print(if args.format.is_json() { report::json(&summary) } else { summary.markdown() })?;
    summary.gaps.iter().for_each(|gap| output::error(show(gap)));
    Ok(if summary.gaps.is_empty() { Exit::fault_if(!summary.ok) } else { Exit::Code(UNABLE) })
}
