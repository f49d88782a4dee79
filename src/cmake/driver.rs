//! The child process in which the cmake crate runs. It prints, panics and reads the environment,
//! so it gets a process of its own: `stage` starts itself with a hidden subcommand.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::process::{Signal, kill_current_process_group, set_parent_process_death_signal};
use signal_hook::consts::SIGUSR1;

use crate::model::toolchain::triple;
use crate::sys::process::Invocation;
use crate::sys::{Result, environment, paths, trace};

pub const SUBCOMMAND: &str = "cmake-step";
/// Not the path of the binary, which an upgrade may replace while a build runs.
pub const STAGE: &str = "/proc/self/exe";

#[derive(clap::Args)]
pub struct Args {
    workspace: PathBuf,
    source: PathBuf,
    /// Build this; without it, only configure.
    #[arg(long)]
    target: Option<String>,
    #[arg(long, default_value_t = 1)]
    jobs: usize,
    /// Only answer the calls of a daemon that a step left behind. The listener is the input.
    #[arg(long)]
    serve: bool,
    #[arg(short = 'D', allow_hyphen_values = true)]
    defines: Vec<OsString>,
}

/// The child that keeps a traced daemon working after its step, and after `stage`.
pub fn server() -> Invocation {
    Invocation::new(STAGE).args([SUBCOMMAND, "--serve", "/", "/"]).folder("/")
}

/// Exits with 1 if the step fails.
pub fn run(args: Args) -> Result<()> {
    if args.serve {
        trace::serve(std::io::stdin().as_fd().try_clone_to_owned()?);
        return Ok(());
    }
    end_with_parent()?;
    // The input is the folder's lock, which a daemon of the build must not inherit.
    let _lock = std::io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(fs_err::File::open("/dev/null")?)?;
    let mut config = ::cmake::Config::new(&args.source);
    config
        .target(&triple())
        .host(&triple())
        .profile("Release")
        .generator("Ninja")
        .out_dir(&args.workspace);
    let mut compiler = cc::Build::new();
    compiler.cargo_warnings(false).out_dir(environment::temporary());
    config.init_c_cfg(compiler.clone()).init_cxx_cfg(compiler);
    for (name, value) in args.defines.iter().filter_map(|define| paths::split_assignment(define)) {
        config.define(name, value);
    }
    match &args.target {
        Some(target) => config
            .always_configure(false)
            .build_target(target)
            .build_arg("-j")
            .build_arg(args.jobs.to_string()),
        // The crate always goes on to build; this has Ninja do nothing.
        None => config.no_build_target(true).build_arg("--version"),
    };
    // A panic is how the crate says that the step failed. A release cannot catch one.
    std::panic::set_hook(Box::new(|_| std::process::exit(1)));
    config.build();
    Ok(())
}

/// If `stage` is killed outright, Ninja must end too.
fn end_with_parent() -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGUSR1])?;
    set_parent_process_death_signal(Some(Signal::USR1))?;
    std::thread::spawn(move || {
        signals.forever().next().map(|_| kill_current_process_group(Signal::TERM))
    });
    Ok(())
}

/// Whether the cmake crate printed this line of a log, and not CMake or Ninja.
pub fn is_chatter(line: &[u8]) -> bool {
    let is_lookup = line.trim_ascii_end().ends_with(b" = None")
        || memchr::memmem::find(line, b" = Some(").is_some();
    let starts = |start: &str| line.starts_with(start.as_bytes());
    (is_lookup && (starts("CMAKE") || starts("HOST_CMAKE")))
        || ["running: ", "cargo:", "CMake project was already"].into_iter().any(starts)
}
