use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::{HomeFlag, SummaryFormat};
use super::output;
use crate::format::json;
use crate::model::host::Host;
use crate::model::host::device::User;
use crate::report::{self, markdown_text};
use crate::runner::doctor::{self, Checked, Options};
use crate::sys::paths::show;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage doctor staging --require-gpu\n  \
                        stage doctor --save runner.json")]
pub struct Args {
    /// The tree that is to run here
    prefix: Option<PathBuf>,
    /// Fail if there is no GPU
    #[arg(long)]
    require_gpu: bool,
    /// Record this machine for `stage verify --host FILE`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Read the host's /etc, /opt, /usr, /lib*, /sys and /dev under DIR
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Check access to the GPUs for this user and these groups, by number
    #[arg(long, value_name = "UID:GID,...")]
    user: Option<User>,
    /// Exit 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    #[command(flatten)]
    home: HomeFlag,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = SummaryFormat::Text)]
    format: SummaryFormat,
}

pub fn run(args: Args) -> Outcome {
    let host = Host::new(args.sysroot.as_deref())?;
    let input = args.prefix.as_deref().map(super::input::open).transpose()?;
    let options = Options {
        prefix: input.as_ref().map(|input| input.root.clone()),
        require_gpu: args.require_gpu,
        user: args.user,
        store: args.home.cache_dir,
    };
    let result = doctor::examine(&host, &options)?;
    if let Some(file) = &args.save {
        json::save(file, &doctor::record(&host, result.gpus.clone()))?;
        output::progress(format_args!("saved {}", show(file)));
    }

    let subject = args.sysroot.map_or("this machine".into(), show);
    output::print(match args.format {
        SummaryFormat::Json => report::json(&result),
        SummaryFormat::Text => {
            let checks: String = result.checks.iter().map(line).collect();
            checks + "\n" + &report::text(&result.findings, &subject, output::palette())
        }
        SummaryFormat::Markdown => {
            let rows: String = result.checks.iter().map(row).collect();
            let findings = report::markdown(&result.findings, &format!("stage doctor, {subject}"));
            format!("{findings}\n| Check | Status | Seen |\n|---|---|---|\n{rows}")
        }
    })?;
    Ok(Exit::fault_if(report::fails(&result.findings, args.deny_warnings)))
}

fn line(Checked { name, status, summary }: &Checked) -> String {
    format!("{status:<8} {name:<12} {summary}\n")
}

fn row(Checked { name, status, summary }: &Checked) -> String {
    format!("| `{name}` | {status} | {} |\n", markdown_text(summary))
}
