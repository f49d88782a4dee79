use std::path::PathBuf;

use serde_json::json;

use super::display::Display;
use super::flags::{FormatFlag, HomeFlag};
use super::{Exit, Outcome, output};
use crate::build::pipeline::Patchelf;
use crate::format::fetch::Network;
use crate::format::report;
use crate::inspect::fix::{self, Settings};
use crate::inspect::verify::{self, Options, settings};
use crate::model::host::Host;
use crate::sys::paths::show;
use crate::sys::process;
use crate::sys::store::Store;

/// Repair what can be repaired safely, and report what is left
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage fix staging --dry-run")]
pub struct Args {
    /// The tree to repair
    prefix: PathBuf,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
    /// Write DT_RPATH, which wins over a runner's LD_LIBRARY_PATH
    #[arg(long)]
    rpath: bool,
    /// Settings and exceptions, as for `verify`; what is excepted is left alone
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// If patchelf is needed and not on PATH, do not fetch it
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    store: HomeFlag,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let policy = args.config.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    let settings = Settings { rpath: args.rpath, policy: policy.clone(), ..Settings::default() };
    let display = Display::default();
    let patchelf = || {
        let network = if args.offline { Network::Offline } else { Network::Online };
        Patchelf::new(&Store::locate(args.store.cache_dir.as_deref())?, network, &|event| {
            display.show(event)
        })
        .get()
    };
    let changes = fix::fix(&args.prefix, settings, args.dry_run, &patchelf)?;
    let findings = match args.dry_run {
        true => Vec::new(),
        false => verify::verify(
            &args.prefix,
            &Host::new(None)?.with_library_path(""),
            &Options { policy, ..Options::default() },
        )?,
    };

    if args.format.is_json() {
        output::print(report::json(&json!({ "changes": changes, "findings": findings })))?;
    } else {
        let lines =
            changes.iter().map(|change| format!("{}: {}\n", show(&change.path), change.describe()));
        let (mut text, count) =
            (lines.collect::<String>(), report::plural(changes.len(), "change"));
        text += &match args.dry_run {
            true => format!("{count} to make\n"),
            false => {
                format!("{count} made\n")
                    + &report::text(&findings, &show(&args.prefix), output::palette())
            }
        };
        output::print(text)?;
    }
    Ok(Exit::fault_if(report::fails(&findings, false)))
}
