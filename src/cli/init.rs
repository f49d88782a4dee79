use std::path::PathBuf;

use serde_json::json;

use super::flags::FormatFlag;
use super::{Exit, Outcome, output};
use crate::build::recipe::{self, DEFAULT_STACK};
use crate::format::report;
use crate::sys::paths::{quote, show};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage init mine --from source-6.4\n  stage build ./mine")]
pub struct Args {
    /// The new stack's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A built-in stack to copy, or a folder of recipes to extend
    #[arg(long, value_name = "STACK", default_value = DEFAULT_STACK)]
    from: PathBuf,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let files: Vec<String> = recipe::init(&args.folder, &args.from)?.iter().map(show).collect();
    output::print(match args.format.is_json() {
        true => report::json(&json!({ "files": files })),
        false => {
            // Without `./`, a folder named like a built-in stack would mean that stack.
            let folder = quote(PathBuf::from(".").join(&args.folder));
            format!("{}\n\nbuild it with: stage build {folder}\n", files.join("\n"))
        }
    })?;
    Ok(Exit::Fine)
}
