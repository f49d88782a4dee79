//! The command line: one file for each command, and the only code that prints.

mod build;
mod cache;
mod checks;
mod diff;
mod display;
mod doctor;
mod env;
mod explain;
mod fix;
mod flags;
mod image;
mod init;
mod manual;
mod output;
mod pack;
mod plan;
mod resolve;
mod run;
mod shell;
mod smoke;
mod stack_flags;
mod targets;
mod test;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::build::cmake::driver;
use crate::sys::{Blame, Result, process};

/// Stage ROCm components into one prefix, and prove that it is hermetic.
#[derive(Parser)]
#[command(
    name = "stage",
    version,
    after_help = "Example:\n  stage build && stage smoke staging\n\n\
                  Exit codes: 0 fine; 1 the tree, build, runner or tests are at fault; 2 stage could not do the job."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log each command that is run and each decision, on stderr
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Build(Box<build::Args>),
    Plan(plan::Args),
    Init(init::Args),
    Verify(verify::Args),
    Diff(diff::Args),
    Resolve(resolve::Args),
    Explain(explain::Args),
    Targets(targets::Args),
    Fix(fix::Args),
    Doctor(doctor::Args),
    Env(env::Args),
    Run(run::Args),
    Smoke(smoke::Args),
    Test(test::Args),
    Pack(pack::Args),
    Image(Box<image::Args>),
    Cache(cache::Args),
    Shell(shell::Args),
    Completions(manual::Completions),
    Man(manual::Page),
    #[command(name = driver::SUBCOMMAND, hide = true)]
    Driver(driver::Args),
}

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Fine,
    /// The tree, build, runner or tests are at fault.
    Fault,
    Code(u8),
}

impl Exit {
    fn fault_if(is_at_fault: bool) -> Self {
        if is_at_fault { Self::Fault } else { Self::Fine }
    }
}

type Outcome = Result<Exit>;
const UNABLE: u8 = 2;

/// Runs the `stage` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.verbose {
        output::log_verbosely();
    }
    let outcome = match cli.command {
        Command::Build(args) => build::run(*args),
        Command::Plan(args) => plan::run(args),
        Command::Init(args) => init::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::page(args),
        Command::Driver(args) => driver::run(args).map(|passed| Exit::fault_if(!passed)),
        Command::Verify(args) => verify::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Resolve(args) => resolve::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Targets(args) => targets::run(args),
        Command::Fix(args) => fix::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Env(args) => env::run(args),
        Command::Run(args) => run::run(args),
        Command::Smoke(args) => smoke::run(args),
        Command::Test(args) => test::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Image(args) => image::run(*args),
        Command::Shell(args) => shell::run(args),
    };
    if let Some(signal) = process::interrupt() {
        output::progress("interrupted");
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(match outcome {
        Ok(Exit::Fine) => 0,
        Ok(Exit::Fault) => 1,
        Ok(Exit::Code(code)) => code,
        Err(error) => {
            output::error(&error);
            if error.blame() == Blame::Subject { 1 } else { UNABLE }
        }
    })
}
