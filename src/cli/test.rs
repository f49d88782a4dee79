use std::fmt::Write;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::display::Display;
use super::flags::{HomeFlag, seconds};
use super::{Exit, Outcome, output};
use crate::format::fetch::Network;
use crate::format::report::{self, Severity};
use crate::model::rocm::GpuTarget;
use crate::runner::suite::{self, Options, Report, Status, Suite};
use crate::sys::paths::show;
use crate::sys::{parallel, process};
use crate::testing::baseline::Baseline;

const LINES_SHOWN: usize = 10;
const LINE_WIDTH: usize = 200;

/// Build a test suite against a tree, and run each test under its watch
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage test staging rocm-examples --baseline main.xml\n  \
                        stage test staging saxpy.hip --gpu gfx942 --flag=-O2")]
pub struct Args {
    /// The tree
    prefix: PathBuf,
    /// rocm-examples, hip-tests, a suite file, a CMake project, a folder of sources, or source files
    #[arg(required = true)]
    suite: Vec<PathBuf>,
    /// Compile for these targets [default: the suite's, or this machine's GPUs]
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// Add a compiler flag
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Add a CMake define
    #[arg(short = 'D', long, value_name = "NAME=VALUE", value_parser = define)]
    define: Vec<(String, String)>,
    /// Only the tests whose name holds TEXT
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// The time limit of each test [default: the suite's, or 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The time limit of each compile, or of a project's whole build
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    build_timeout: Duration,
    /// The JUnit report of an earlier run; only new failures then fail
    #[arg(long, value_name = "JUNIT")]
    baseline: Option<PathBuf>,
    /// Report failures, and exit 0
    #[arg(long)]
    informational: bool,
    /// Where the build, the reports and the bundles go [default: stage-test/SUITE]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Use this checkout of the suite's source
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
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

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let mut suite = Suite::open(&args.suite)?;
    if let Some(folder) = args.source {
        suite.use_checkout(folder);
    }
    let options = Options {
        prefix: args.prefix,
        output: args.output,
        store: args.home.cache_dir,
        network: if args.offline { Network::Offline } else { Network::Online },
        update: args.update,
        gpus: args.gpu,
        flags: args.flag,
        defines: args.define,
        only: args.only,
        limit: args.timeout,
        build_limit: args.build_timeout,
        jobs: args.jobs.map_or_else(parallel::processors, |jobs| jobs.get().into()),
        isolate: args.isolate,
        informational: args.informational,
        baseline: args.baseline.as_deref().map(Baseline::read).transpose()?,
    };
    let display = Display::default();
    let result = suite::test(&suite, &options, &|event| display.show(event))?;
    output::print(match args.format {
        Format::Text => text(&result),
        Format::Json => report::json(&result),
        Format::Junit => result.junit(),
        Format::Markdown => result.markdown(),
    })?;
    Ok(Exit::fault_if(!result.ok))
}

fn text(result: &Report) -> String {
    let mut text = String::new();
    for test in &result.tests {
        let mut status = format!("{:<9}", test.status.name());
        if test.status.is_failure() {
            status = output::palette().severity(Severity::Error, &status);
        }
        let change = result.change(test).map(|word| format!(" ({word})")).unwrap_or_default();
        let colon = if test.detail.is_empty() { "" } else { ": " };
        _ = writeln!(text, "{status} {}{change}{colon}{}", test.name, test.detail);
        // The bar keeps a line such as "::error::" from being a command to the CI system.
        for line in excerpt(test).iter().filter(|line| !line.is_empty()) {
            let line: String = line.replace('\t', " ").chars().take(LINE_WIDTH).collect();
            _ = writeln!(text, "          | {}", show(line));
        }
        if let Some(bundle) = &test.bundle {
            _ = writeln!(
                text,
                "          evidence and repro.sh: {}",
                show(result.output.join(bundle))
            );
        }
    }
    let targets = report::some_of(&result.gpus, usize::MAX);
    text + &format!(
        "\n{} for {targets}: {}\njunit.xml and summary.md are in {}\n",
        result.suite,
        result.summary(),
        show(&result.output)
    )
}

/// A build's first error, or a test's last words.
fn excerpt(test: &suite::Outcome) -> Vec<&str> {
    let lines: Vec<&str> =
        test.output.trim_end().lines().filter(|_| test.status.is_failure()).collect();
    let is_build = test.status == Status::NotBuilt && test.output.to_lowercase().contains("error");
    let start = if is_build { 0 } else { lines.len().saturating_sub(LINES_SHOWN) };
    lines.into_iter().skip(start).take(LINES_SHOWN).collect()
}
