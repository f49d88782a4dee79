//! The command line: one file for each command, and the only code that prints.

mod bisect;
mod build;
mod cache;
mod checks;
mod diff;
mod diff_files;
mod display;
mod doctor;
mod env;
mod exit;
mod explain;
mod fix;
mod flags;
mod image;
mod init;
mod input;
mod kernel_changes;
mod kernels;
mod manual;
mod output;
mod pack;
mod plan;
mod replay;
mod resolve;
mod run;
mod shell;
mod smoke;
mod stack_flags;
mod summary;
mod targets;
mod test;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::build::builder::compile;
use crate::cmake::driver;
use crate::sys::{Blame, process};
use exit::{Exit, UNABLE};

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

// Deferred, so that only the chosen command builds its flags. A doc comment on a struct of flags
// would replace the summary that is given here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Build or unpack each component, merge them into one prefix, verify it and publish it
    Build(Box<build::Args>),
    /// Show the order, the exact commands, and why each component will rebuild
    Plan(plan::Args),
    /// Write a stack out, to be edited
    Init(init::Args),
    /// Check any tree for what would break on another machine; nothing in it is run or changed
    Verify(verify::Args),
    /// Show what changed between two trees, by component and worst first; exit 1 if anything did
    Diff(diff::Args),
    /// Show what ld.so would load and why: an ldd that runs nothing
    Resolve(resolve::Args),
    /// Say what a rule or check finds, why it matters and how to fix it
    Explain(explain::Args),
    /// List the GPUs that each library, program and kernel folder has code for, and its size
    Targets(targets::Args),
    /// List each GPU kernel's registers, spills, scratch, LDS, code size and occupancy
    Kernels(kernels::Args),
    /// Repair what can be repaired safely, and report what is left
    Fix(fix::Args),
    /// Check that this machine can build or run a tree
    Doctor(doctor::Args),
    /// Print the environment that puts a tree first and takes the host's ROCm away
    Env(env::Args),
    /// Run a command against a tree, and fail if it loads anything of the host's ROCm
    Run(run::Args),
    /// Load, unload and compile through a tree, and launch a kernel if there is a GPU
    Smoke(smoke::Args),
    /// Build a test suite against a tree, and run each test as `stage run` would
    Test(Box<test::Args>),
    /// Join the results of shards and suites into one summary, and fail if one is missing
    Summary(summary::Args),
    /// Repeat a bundle's failed compile with a tree and no GPU; exit 1 while it still fails
    Replay(replay::Args),
    /// Find the components, and then the commit, that make a command fail with one tree and not another
    Bisect(Box<bisect::Args>),
    /// Verify a tree and write it as a reproducible archive
    Pack(pack::Args),
    /// Verify a tree against a base image, and put it on top as one layer for each component
    Image(Box<image::Args>),
    /// Look after the store
    Cache(cache::Args),
    /// Start a shell, or run a command, in a component's build folder and environment
    Shell(shell::Args),
    /// Print completions for a shell
    Completions(manual::Completions),
    /// Print the manual page
    Man(manual::Page),
    #[command(name = driver::SUBCOMMAND, hide = true)]
    Driver(driver::Args),
    #[command(name = compile::SUBCOMMAND, hide = true)]
    Compile(compile::Args),
}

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
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(args) => manual::page(args, Cli::command()),
        Command::Driver(args) => driver::run(args).map(|()| Exit::Fine),
        Command::Compile(args) => compile::run(args).map(|()| Exit::Fine),
        Command::Verify(args) => verify::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Resolve(args) => resolve::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Targets(args) => targets::run(args),
        Command::Kernels(args) => kernels::run(args),
        Command::Fix(args) => fix::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Env(args) => env::run(args),
        Command::Run(args) => run::run(args),
        Command::Smoke(args) => smoke::run(args),
        Command::Test(args) => test::run(*args),
        Command::Summary(args) => summary::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Bisect(args) => bisect::run(*args),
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
