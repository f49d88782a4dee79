use std::fmt::Write;

use serde_json::json;

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::flags::FormatFlag;
use super::output;
use super::stack_flags::StackFlags;
use crate::build::pipeline::{self, Request, Status};
use crate::report;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage plan source --source llvm-project=../llvm-project")]
pub struct Args {
    #[command(flatten)]
    stack: StackFlags,
    /// Plan for `stage build --isolate`, which has results of its own
    #[arg(long)]
    isolate: bool,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let display = Display::default();
    let request = Request { isolate: args.isolate, ..args.stack.request()? };
    let components = pipeline::plan(&request, &|event| display.show(event))?;
    if args.format.is_json() {
        output::print(report::json(&json!({ "components": components })))?;
        return Ok(Exit::Fine);
    }
    let (mut text, palette) = (String::new(), output::palette());
    for (index, component) in components.iter().enumerate() {
        let status = if component.status == Status::Cached { "cached" } else { "pending" };
        _ = writeln!(text, "{}. {}: {status}", index + 1, palette.bold(component.name.as_str()));
        component.reasons.iter().for_each(|reason| _ = writeln!(text, "   {reason}"));
        component.script.lines().for_each(|line| _ = writeln!(text, "     {line}"));
    }
    output::print(text)?;
    Ok(Exit::Fine)
}
