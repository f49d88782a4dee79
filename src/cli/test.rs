use std::fmt::Write;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::display::Display;
use super::exit::{Exit, Outcome, UNABLE};
use super::flags::{HomeFlag, seconds};
use super::output;
use crate::fetch::Network;
use crate::format::prose::some_of;
use crate::model::rocm::GpuTarget;
use crate::report::baseline::Baseline;
use crate::report::{self, Severity};
use crate::runner::suite::{self, Goal, Options, Origin, Report, Shard, Suite};
use crate::runner::virtual_gpu::VirtualGpu;
use crate::sys::paths::show;
use crate::sys::{parallel, process};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage test staging rocm-examples --baseline main.xml\n  \
                        stage test staging saxpy.hip --gpu gfx942 --flag=-O2")]
pub struct Args {
    /// The tree
    prefix: PathBuf,
    /// rocm-examples, hip-tests, a suite file, a CMake project, a lit suite, a built folder, a folder of sources, or source files
    #[arg(required = true)]
    suite: Vec<PathBuf>,
    /// Compile for these targets [default: the suite's, the virtual GPUs, or this machine's]
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// Rehearse on these virtual GPUs, which load code and execute no kernel
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    virtual_gpu: Vec<VirtualGpu>,
    /// Add a compiler flag
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Add a CMake define
    #[arg(short = 'D', long, value_name = "NAME=VALUE", value_parser = define)]
    define: Vec<(String, String)>,
    /// Only the tests whose name holds TEXT
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Leave out the tests whose name holds TEXT
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exclude: Vec<String>,
    /// Name the tests, and run none
    #[arg(long, conflicts_with = "build_only")]
    list: bool,
    /// Build the suite into the output folder, which `stage test PREFIX FOLDER` runs anywhere
    #[arg(long, conflicts_with = "shard")]
    build_only: bool,
    /// Run part I of N, counted from 1; the baseline's times balance the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Run a failed test up to N more times; if it passes, it is flaky
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u16,
    /// Run one test at a time, with all GPUs [default: one test on each GPU]
    #[arg(long)]
    serial: bool,
    /// The time limit of every test [default: the test's own, the suite's, or 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The time limit of each compile, or of a project's whole build
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    build_timeout: Duration,
    /// A JUnit report of an earlier run, or a folder of them; only new failures then fail
    #[arg(long, value_name = "JUNIT")]
    baseline: Vec<PathBuf>,
    /// Report failures, and exit 0
    #[arg(long)]
    informational: bool,
    /// Where the build, the reports and the bundles go [default: stage-test/SUITE]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Use this checkout of the suite's source
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Use this commit, branch or tag of the suite's repository
    #[arg(long, value_name = "REV", conflicts_with = "source", value_parser = revision)]
    rev: Option<String>,
    /// Fetch nothing
    #[arg(long)]
    offline: bool,
    /// Resolve the source's branch or tag afresh
    #[arg(long, conflicts_with = "offline")]
    update: bool,
    /// Hide /opt/rocm* altogether; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    /// Compiles at a time [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    #[command(flatten)]
    home: HomeFlag,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Markdown,
}

fn define(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    parts
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("expected NAME=VALUE".into())
}

fn revision(text: &str) -> Result<String, String> {
    match text.trim() {
        name if !name.is_empty() && !name.starts_with('-') => Ok(name.into()),
        _ => Err("expected a commit, branch or tag".into()),
    }
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let suite = Suite::open(&args.suite);
    let origin = Origin::of(&args.suite, suite.as_ref().is_ok_and(Suite::is_built));
    let origin = origin.filter(|_| args.output.is_none());
    if !args.list {
        let name =
            suite.as_ref().map_or_else(|_| Suite::name_of(&args.suite[0]), |own| own.name.clone());
        let usual = suite::usual_output(&name, args.shard);
        suite::check_owner(&usual, origin.as_ref())?;
        suite::forget_reports(args.output.as_ref().unwrap_or(&usual), &args.baseline)?;
    }
    let mut suite = suite?;
    if let Some(folder) = args.source {
        suite.use_checkout(folder)?;
    }
    if let Some(revision) = args.rev {
        suite.use_revision(revision)?;
    }
    let input = super::input::open(&args.prefix)?;
    let options = Options {
        goal: match (args.list, args.build_only) {
            (true, _) => Goal::List,
            (_, true) => Goal::Build,
            _ => Goal::Run,
        },
        prefix: input.root.clone(),
        output: args.output,
        origin,
        store: args.home.cache_dir,
        network: if args.offline { Network::Offline } else { Network::Online },
        update: args.update,
        gpus: args.gpu,
        virtual_gpus: args.virtual_gpu,
        flags: args.flag,
        defines: args.define,
        only: args.only,
        exclude: args.exclude,
        shard: args.shard,
        retries: args.retries,
        serial: args.serial,
        limit: args.timeout,
        build_limit: args.build_timeout,
        jobs: args.jobs.map_or_else(parallel::processors, |jobs| jobs.get().into()),
        isolate: args.isolate,
        informational: args.informational,
        baseline: (!args.baseline.is_empty())
            .then(|| Baseline::of_suite(&args.baseline, &suite.name))
            .transpose()?,
    };
    let display = Display::default();
    let result = suite::test(&suite, &options, &|event| display.show(event))?;
    output::print(match args.format {
        Format::Text if args.list => list(&result),
        Format::Text => text(&result),
        Format::Json => report::json(&result),
        Format::Junit => result.junit(),
        Format::Markdown => result.markdown(),
    })?;
    if let Some(cause) = &result.broken_runner {
        let help = "see `stage doctor` and the kernel's log; a reset or a reboot may be needed";
        output::error(format_args!("the runner is broken: {cause}\n  help: {help}"));
        return Ok(Exit::Code(UNABLE));
    }
    Ok(Exit::fault_if(!result.ok))
}

/// Only names go to stdout, so that a script can read them.
fn list(result: &Report) -> String {
    for test in &result.tests {
        let lines = [format!("{}: {}", test.name, test.verdict.detail)].into_iter();
        output::error(lines.chain(test.verdict.excerpt()).collect::<Vec<_>>().join("\n  | "));
    }
    result.planned.iter().flatten().map(|name| format!("{name}\n")).collect()
}

fn text(result: &Report) -> String {
    let mut text = String::new();
    for test in &result.tests {
        let mut status = format!("{:<9}", test.status().name());
        if test.is_unexpected_failure() {
            status = output::palette().severity(Severity::Error, &status);
        }
        let change = test.remark().map(|remark| format!(" ({remark})")).unwrap_or_default();
        let why = test.verdict.explanation();
        let colon = if why.is_empty() { "" } else { ": " };
        _ = writeln!(text, "{status} {}{change}{colon}{why}", test.name);
        // The `|` keeps a line such as "::error::" from being a command to the CI system.
        test.verdict.excerpt().iter().for_each(|line| _ = writeln!(text, "          | {line}"));
        if let Some(bundle) = &test.bundle {
            let folder = show(result.output.join(bundle));
            _ = writeln!(text, "          evidence and repro.sh: {folder}");
        }
    }
    result.vanished().iter().for_each(|name| _ = writeln!(text, "vanished  {}", show(name)));
    let targets = some_of(&result.gpus, usize::MAX);
    let files = if result.planned.is_some() {
        "the built suite is"
    } else {
        "junit.xml and summary.md are"
    };
    text + &format!(
        "\n{} for {targets}: {}\n{files} in {}\n",
        result.suite,
        result.summary(),
        show(&result.output)
    )
}
