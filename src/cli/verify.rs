use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::HostFlags;
use super::{input, output};
use crate::format::pattern::Pattern;
use crate::inspect::verify::against::{self, Judged};
use crate::inspect::verify::{Options, Profile, rules, settings, subject};
use crate::model::elf::Version;
use crate::model::input::Input;
use crate::model::rocm::GpuTarget;
use crate::report::{self, RuleId, junit};
use crate::sys::paths::show;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage verify staging --gpu gfx942 --deny-warnings")]
pub struct Args {
    /// A folder, a tar archive of one, a wheel, or an OCI image as PATH[:TAG]
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Judge it, or one program or library, as it would load with this ROCm and no other
    #[arg(long, value_name = "TREE")]
    against: Option<PathBuf>,
    /// What kind of tree it is [default: movable; wheel for a .whl; system for an image with a base, and with --against]
    #[arg(long, value_enum)]
    profile: Option<Profile>,
    /// Run only these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    select: Vec<RuleId>,
    /// Do not run these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<RuleId>,
    /// Settings and exceptions, as in a stack's [verify] table
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also let these libraries come from the host; for a wheel, `rocm` means all of ROCm's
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
    let policy = settings::read_optional(args.config.as_deref())?;
    let options = Options {
        policy: settings::with_flags(policy, args.glibc, args.gpu, runner_gpus),
        also_allow: args.allow_host,
        select: args.select,
        ignore: args.ignore,
        ..Options::default()
    };
    let input = Input::open(args.against.as_ref().unwrap_or(&args.prefix))?;
    input::announce(&input, input::IN_THE_IMAGE);
    let mut subject = show(&args.prefix);
    let Judged { findings, base, options } = if let Some(tree) = &args.against {
        input::warn_of_unread(&input);
        subject += &format!(" against {}", show(tree));
        against::judge(&args.prefix, &input, &host, options, args.profile)?
    } else {
        let options = subject::options(&input, options, args.profile)?;
        Judged { findings: subject::judge(&input, &host, &options)?, base: args.prefix, options }
    };

    let ran: Vec<_> = rules::chosen(&options).map(|rule| rule.topic).collect();
    output::print(match args.format {
        Format::Text => output::findings(&findings, &subject),
        Format::Json => report::json(&json!({ "findings": findings })),
        Format::Sarif => report::sarif(&findings, &rules::topics(), &base),
        Format::Junit => junit::of_findings("stage verify", &findings, &ran, args.deny_warnings),
        Format::Github => report::github(&findings, &base) + &report::summary(&findings) + "\n",
        Format::Markdown => report::markdown(&findings, &subject),
    })?;
    Ok(Exit::fault_if(report::fails(&findings, args.deny_warnings)))
}
