use std::path::PathBuf;

use serde_json::json;

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, HomeFlag};
use super::output;
use crate::build::pipeline::Tools;
use crate::fetch::Network;
use crate::format::pattern::Pattern;
use crate::format::prose::plural;
use crate::inspect::fix::{self, Change, Settings};
use crate::inspect::verify::{self, Options, Profile, settings, subject};
use crate::model::host::Host;
use crate::model::input::Input;
use crate::report::{self, RuleId};
use crate::store::Store;
use crate::sys::paths::show;
use crate::sys::process;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage fix staging --dry-run")]
pub struct Args {
    /// The tree to repair
    prefix: PathBuf,
    /// What kind of tree it is
    #[arg(long, value_enum, default_value_t = Kind::Movable)]
    profile: Kind,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
    /// Write DT_RPATH, which wins over a runner's LD_LIBRARY_PATH
    #[arg(long)]
    rpath: bool,
    /// Repair and report only these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    select: Vec<RuleId>,
    /// Do not repair or report these rules
    #[arg(long, value_name = "RULE,...", value_delimiter = ',')]
    ignore: Vec<RuleId>,
    /// Settings and exceptions, as for `verify`; what is excepted is left alone
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also let these libraries come from the host, as for `verify`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = |text: &str| Pattern::try_from(text.to_owned()))]
    allow_host: Vec<Pattern>,
    /// If patchelf is needed and not on PATH, do not fetch it
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    store: HomeFlag,
    #[command(flatten)]
    format: FormatFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A tree that must work in any folder of any machine
    Movable,
    /// An unpacked Python wheel, which may use other packages and an installed ROCm
    Wheel,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    Input::require_folder(&args.prefix, "only a folder can be repaired")?;
    let profile = match args.profile {
        Kind::Movable => Profile::Movable,
        Kind::Wheel => Profile::Wheel,
    };
    let options = Options {
        also_allow: args.allow_host,
        policy: settings::read_optional(args.config.as_deref())?,
        select: args.select,
        ignore: args.ignore,
        ..Options::default()
    };
    let Options { policy, select, ignore, .. } = options.clone();
    let settings =
        Settings { rpath: args.rpath, profile, policy, select, ignore, ..Settings::default() };
    let host = Host::new(None)?.with_library_path("");
    let display = Display::default();
    let patchelf = || {
        let network = if args.offline { Network::Offline } else { Network::Online };
        Tools::new(&Store::locate(args.store.cache_dir.as_deref())?, network, &|event| {
            display.show(event)
        })
        .patchelf()
    };
    let repairs = fix::fix(&args.prefix, &host, settings, args.dry_run, &patchelf)?;
    let (changes, withheld) = (repairs.changes, repairs.withheld);
    let findings = match args.dry_run {
        true => Vec::from_iter(repairs.unread),
        false => {
            let options = subject::options(&Input::open(&args.prefix)?, options, Some(profile))?;
            verify::verify(&args.prefix, &host, &options)?
        }
    };

    if args.format.is_json() {
        let result = json!({ "changes": changes, "withheld": withheld, "findings": findings });
        output::print(report::json(&result))?;
    } else {
        let line = |change: &Change| format!("{}: {}\n", show(&change.path), change.describe());
        let mut text: String = changes.iter().map(line).collect();
        for one in &withheld {
            text += &format!("withheld: {}  because {}\n", line(&one.change), one.reason);
        }
        text += &plural(changes.len(), "change");
        text += if args.dry_run { " to make" } else { " made" };
        if !withheld.is_empty() {
            text += &format!(", {} withheld", withheld.len());
        }
        text.push('\n');
        if !args.dry_run || !findings.is_empty() {
            text += &output::findings(&findings, &show(&args.prefix));
        }
        output::print(text)?;
    }
    Ok(Exit::fault_if(report::fails(&findings, false)))
}
