use std::path::PathBuf;

use serde_json::json;

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, HomeFlag};
use super::output;
use crate::build::pipeline::{self, Request};
use crate::build::recipe::{DEFAULT_STACK, NewStack, Stack};
use crate::fetch::Network;
use crate::report;
use crate::store::Store;
use crate::sys::paths::{quote, show};
use crate::sys::process;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stage init mine --from source-6.4 --checkout rocr-runtime\n  stage build ./mine"
)]
pub struct Args {
    /// The new stack's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A built-in stack to copy, or a folder of recipes to extend
    #[arg(long, value_name = "STACK", default_value = DEFAULT_STACK)]
    from: PathBuf,
    /// Also write this component's patched source, as a git repository that the new stack uses
    #[arg(long, value_name = "COMPONENT")]
    checkout: Option<String>,
    #[command(flatten)]
    store: HomeFlag,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let (stack, folder, from) = (Stack::load(&args.from)?, &args.folder, &args.from);
    let files = match &args.checkout {
        None => NewStack::like(folder, from, &stack)?.write(&stack)?,
        Some(component) => {
            process::catch_interrupts()?;
            let store = Store::locate(args.store.cache_dir.as_deref())?;
            let request = Request { network: Network::Online, ..Request::new(stack, store) };
            let display = Display::default();
            let progress = &|event: crate::sys::progress::Event<'_>| display.show(event);
            pipeline::init_with_checkout(request, from, folder, component, progress)?
        }
    };
    let files: Vec<String> = files.iter().map(show).collect();
    output::print(match args.format.is_json() {
        true => report::json(&json!({ "files": files })),
        false => {
            // Without `./`, a folder named like a built-in stack would mean that stack.
            let folder = quote(PathBuf::from(".").join(folder));
            format!("{}\n\nbuild it with: stage build {folder}\n", files.join("\n"))
        }
    })?;
    Ok(Exit::Fine)
}
