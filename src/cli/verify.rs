use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::json;

use super::flags::HostFlags;
use super::{Exit, Outcome, output};
use crate::format::archive;
use crate::format::pattern::Pattern;
use crate::format::report::{self, RuleId, junit};
use crate::inspect::verify::{self, Options, rules, settings};
use crate::model::elf::{Image, Version};
use crate::model::rocm::GpuTarget;
use crate::sys::Error;
use crate::sys::paths::show;
use crate::sys::scratch::Scratch;

/// Check any tree for what would break on another machine; nothing in it is run or changed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage verify staging --gpu gfx942 --deny-warnings")]
pub struct Args {
    /// A folder, or a tar archive of one
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Run only these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    select: Vec<RuleId>,
    /// Do not run these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<RuleId>,
    /// Settings and exceptions, as in a stack's [verify] table
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also let these libraries come from the host
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = |text: &str| Pattern::try_from(text.to_owned()))]
    allow_host: Vec<Pattern>,
    /// The newest glibc that files may need
    #[arg(long, value_name = "VERSION")]
    glibc: Option<Version>,
    /// GPUs that fat binaries must have code for
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    #[command(flatten)]
    host: HostFlags,
    /// Exit 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
    Markdown,
}

pub fn run(args: Args) -> Outcome {
    let (host, runner_gpus) = args.host.open()?;
    let mut policy = args.config.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    policy.glibc = args.glibc.or(policy.glibc);
    policy.gpu = [args.gpu, runner_gpus, policy.gpu]
        .into_iter()
        .find(|list| !list.is_empty())
        .unwrap_or_default();
    let options =
        Options { policy, also_allow: args.allow_host, select: args.select, ignore: args.ignore };

    if Image::open(&args.prefix).is_ok() {
        return Err(Error::new(format!(
            "{} is one ELF file; verify the folder of its prefix, or use `stage resolve`",
            show(&args.prefix)
        )));
    }
    let findings = if args.prefix.is_file() {
        let scratch = Scratch::temporary()?;
        let tree = scratch.join("tree");
        archive::unpack_file(&args.prefix, &tree)?;
        verify::verify(&archive::single_prefix(&tree), &host, &options)?
    } else {
        verify::verify(&args.prefix, &host, &options)?
    };

    let (subject, base): (_, &Path) = (show(&args.prefix), &args.prefix);
    let ran: Vec<_> = options.rules().map(|rule| rule.topic).collect();
    output::print(match args.format {
        Format::Text => report::text(&findings, &subject, output::palette()),
        Format::Json => report::json(&json!({ "findings": findings })),
        Format::Sarif => report::sarif(&findings, &rules::topics(), base),
        Format::Junit => junit::of_findings("stage verify", &findings, &ran, args.deny_warnings),
        Format::Github => report::github(&findings, base) + &report::summary(&findings) + "\n",
        Format::Markdown => report::markdown(&findings, &subject),
    })?;
    Ok(Exit::fault_if(report::fails(&findings, args.deny_warnings)))
}
