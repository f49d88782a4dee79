use std::ffi::OsString;

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::stack_flags::StackFlags;
use crate::build::pipeline;
use crate::fetch::Network;
use crate::sys::{environment, process};

#[derive(clap::Args)]
#[command(
    mut_arg("stack", |stack| stack.default_value(None).required(true).index(1)),
    mut_arg("only", |only| only.help("With --onto, also build these needs")),
    after_help = "Example:\n  stage shell source-6.4 comgr\n  stage shell source-6.4 clr -- ninja -v amdhip64"
)]
pub struct Args {
    #[command(flatten)]
    stack: StackFlags,
    /// The component; what it needs is built first
    #[arg(index = 2)]
    component: String,
    /// Use only what the store already has
    #[arg(long)]
    offline: bool,
    /// The command and its arguments [default: $SHELL]
    #[arg(index = 3, last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(mut args: Args) -> Outcome {
    process::catch_interrupts()?;
    let mut request = args.stack.request()?;
    request.network = if args.offline { Network::Offline } else { Network::Online };
    request.bundles = "staging.failures".into();
    let name = request.stack.component(&args.component)?.name.clone();
    if args.command.is_empty() {
        args.command.push(environment::get("SHELL").unwrap_or("/bin/sh".into()));
    }
    let display = Display::default();
    let ending = pipeline::shell(request, &name, &args.command, &|event| display.show(event));
    ending.map(Exit::after).or_else(Exit::if_not_started)
}
