use std::ffi::OsString;
use std::fmt::Write;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::display::Display;
use super::exit::{Exit, Outcome, UNABLE};
use super::flags::{FormatFlag, seconds};
use super::output;
use super::stack_flags::BuildFlags;
use crate::build::pipeline::Request;
use crate::fetch::Network;
use crate::format::prose::some_of;
use crate::report;
use crate::runner::virtual_gpu::VirtualGpu;
use crate::store::Store;
use crate::sys::paths::show;
use crate::sys::process;
use crate::triage::bisect::{self, Bisected, Cause, Check};

const ONLY_FOR_BUILDS: [&str; 9] =
    ["source", "rev", "define", "only", "onto", "incremental", "jobs", "launcher", "offline"];

#[derive(clap::Args)]
#[command(
    mut_arg("only", |only| only.help("Also build and swap these components at each commit")),
    mut_args(|flag| match ONLY_FOR_BUILDS.contains(&flag.get_id().as_str()) {
        true => flag.requires("stack"),
        false => flag,
    }),
    after_help = "Examples:\n  stage bisect yesterday staging -- ./saxpy\n  \
                  stage bisect nightly-*.tar.zst --virtual-gpu gfx942 -- ./saxpy\n  \
                  stage bisect yesterday staging --stack source --source clr=../clr -- ./saxpy"
)]
pub struct Args {
    /// Folders or archives: GOOD, any that came between in their order, and BAD
    #[arg(required = true, num_args = 2.., value_name = "TREE")]
    trees: Vec<PathBuf>,
    /// Go on to the commit, by building with the stack that made the trees
    #[arg(long, value_name = "STACK")]
    stack: Option<PathBuf>,
    /// Run on these virtual GPUs, which load code and execute no kernel
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    virtual_gpu: Vec<VirtualGpu>,
    /// For a flaky command: a tree passes only if this many runs do
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU16,
    /// A run that takes longer has failed
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// ROCm libraries in DIR are yours, not the host's
    #[arg(long, value_name = "DIR")]
    allow: Vec<PathBuf>,
    /// Forget the verdicts of a run that did not end, instead of resuming it
    #[arg(long)]
    restart: bool,
    /// Build only with what the store and local repositories have
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    format: FormatFlag,
    /// The command and its arguments. It exits 0 if a tree is good, and 125 if it cannot tell
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let store = Store::locate(args.build.store.cache_dir.as_deref())?;
    let network = if args.offline { Network::Offline } else { Network::Online };
    let stack = args.stack.map(|stack| args.build.request(&stack)).transpose()?;
    let stack = stack.map(|request| Request { network, ..request });
    let seeks_commit = stack.is_some();
    let check = Check {
        words: args.command,
        virtual_gpus: args.virtual_gpu,
        repeat: args.repeat.get().into(),
        limit: args.timeout,
        allow: args.allow,
    };
    let display = Display::default();
    let bisected = bisect::bisect(&args.trees, &check, &store, stack, args.restart, &|event| {
        display.show(event)
    });
    if process::interrupt().is_some() {
        output::progress("the same command resumes this search");
    }
    let bisected = bisected?;
    output::print(match args.format.is_json() {
        true => report::json(&as_json(&bisected, seeks_commit)),
        false => as_text(&bisected),
    })?;
    for cause in &bisected.causes {
        let context = format!("no commit for {}", cause.components.join(" and "));
        cause.error.iter().for_each(|error| output::error(error.clone().context(&context)));
    }
    let lacks_commit = bisected.causes.iter().any(|cause| cause.commit().is_none());
    Ok(if seeks_commit && lacks_commit { Exit::Code(UNABLE) } else { Exit::Fine })
}

fn as_json(bisected: &Bisected, seeks_commit: bool) -> Value {
    let mut components = Vec::from_iter(bisected.causes.iter().flat_map(|one| &one.components));
    components.sort();
    components.dedup();
    let mut json = json!(bisected);
    json["components"] = json!(components);
    if seeks_commit {
        let first = bisected.causes.iter().find_map(Cause::commit);
        json["commit"] = json!(first.map(|suspect| &suspect.commit));
    }
    json
}

fn as_text(Bisected { good, bad, causes, unchecked }: &Bisected) -> String {
    let mut text = format!("the command passes with {good} and fails with {bad}\n");
    for cause in causes {
        let how = match cause.components.len() {
            1 if causes.len() == 1 => "guilty",
            1 => "guilty alone",
            _ => "guilty together",
        };
        _ = writeln!(text, "{how}: {}", output::palette().bold(&cause.components.join(", ")));
        for (lead, names) in [
            ("files", &cause.files),
            ("could not be tried apart", &cause.inseparable),
            ("could only be tried with the new", &cause.needs),
        ] {
            if !names.is_empty() {
                _ = writeln!(text, "  {lead}: {}", some_of(names, 5));
            }
        }
        let Some(commits) = &cause.commits else { continue };
        let source = &commits.source;
        _ = match cause.commit() {
            Some(_) => writeln!(text, "  the first bad commit of {source}:"),
            None => writeln!(
                text,
                "  commits of {source} were skipped, so the first bad one is any of:"
            ),
        };
        for suspect in &commits.suspects {
            _ = writeln!(text, "    {} {}", suspect.commit, show(&suspect.subject));
        }
    }
    if !unchecked.is_empty() {
        let names = some_of(unchecked, 8);
        _ = writeln!(text, "not checked, since no mix could be judged without the guilty: {names}");
    }
    text
}
