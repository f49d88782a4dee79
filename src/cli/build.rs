use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::checks::{self, CheckFlags};
use super::display::Display;
use super::exit::{Exit, Outcome, UNABLE};
use super::flags::{FormatFlag, HostFlags};
use super::output;
use super::stack_flags::{StackFlags, component_names};
use crate::build::pipeline::{self, Built, Publication, Status};
use crate::fetch::Network;
use crate::format::prose::plural;
use crate::report;
use crate::store::Remote;
use crate::sys::paths::show;
use crate::sys::{Blame, files, process};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stage build\n  stage build source --source spirv-translator=. --check spirv-translator"
)]
pub struct Args {
    #[command(flatten)]
    stack: StackFlags,
    /// Where the tree goes
    #[arg(long, value_name = "DIR", default_value = "staging")]
    prefix: PathBuf,
    /// Use only what the store already has
    #[arg(long)]
    offline: bool,
    /// Resolve branches and tags again, and renew stage.lock
    #[arg(long)]
    update: bool,
    /// After a failure, build all that does not need the failed component
    #[arg(short, long)]
    keep_going: bool,
    /// Use no earlier build folder or object, and no result of the store or the remote cache
    #[arg(long)]
    clean: bool,
    /// Build with no network and no ROCm of the host in sight; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    #[command(flatten)]
    checks: CheckFlags,
    /// Where failure bundles go [default: PREFIX.failures]
    #[arg(long, value_name = "DIR")]
    bundle_dir: Option<PathBuf>,
    /// Share installed components through s3://BUCKET/PATH or a folder
    #[arg(long, value_name = "ADDRESS", env = "STAGE_REMOTE_CACHE", hide_env_values = true)]
    remote_cache: Option<std::ffi::OsString>,
    /// Take from the remote cache, and never add to it
    #[arg(long)]
    remote_read_only: bool,
    #[command(flatten)]
    host: HostFlags,
    /// Exit 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let prefix = files::real_path(&args.prefix)?;
    let baseline = args.checks.baseline()?;
    let mut request = args.stack.request()?;
    request.network = if args.offline { Network::Offline } else { Network::Online };
    (request.update, request.keep_going) = (args.update, args.keep_going);
    (request.host, request.gpus) = args.host.open_for_new_tree()?;
    (request.clean, request.isolate) = (args.clean, args.isolate);
    request.check = component_names(&request.stack, &args.checks.check)?;
    request.virtual_gpus = args.checks.virtual_gpu.clone();
    request.bundles =
        args.bundle_dir.clone().unwrap_or_else(|| near(&prefix.with_added_extension("failures")));
    let address = args.remote_cache.as_ref().filter(|address| !address.is_empty());
    request.remote =
        address.map(|address| Remote::new(address.as_ref(), args.remote_read_only)).transpose()?;

    let display = Display::default();
    let built = pipeline::build(&request, &prefix, &|event| display.show(event))?;
    process::check_interrupt()?;
    report_refusal(&built, &args.prefix);
    let checks = checks::Summary::new(&built.checks, &baseline);
    args.checks.write_junit(&built.checks)?;
    output::print(match args.format.is_json() {
        true => report::json(&as_json(&built, &prefix, &checks)),
        false => as_text(&built, &args.prefix) + &checks.text(),
    })?;
    Ok(match built.blame(args.deny_warnings) {
        Some(Blame::Circumstances) => Exit::Code(UNABLE),
        blame => Exit::fault_if(blame.is_some() || checks.has_failed()),
    })
}

/// From the working folder, if that is shorter.
fn near(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).into()
}

fn report_refusal(built: &Built, prefix: &Path) {
    match &built.publication {
        Some(Publication::Conflict(conflict)) => output::error(conflict),
        Some(Publication::Rejected(_, kept)) => {
            output::error(format_args!(
                "the tree fails verify, so {} is as it was; the rejected tree is in {}",
                show(prefix),
                show(near(kept))
            ));
        }
        _ => {}
    }
}

fn as_text(built: &Built, prefix: &Path) -> String {
    let count = |(status, word)| {
        let count = built.components.iter().filter(|one| one.status == status).count();
        (count > 0).then(|| format!("{count} {word}"))
    };
    let counts = [
        (Status::Built, "built"),
        (Status::Cached, "cached"),
        (Status::Failed, "failed"),
        (Status::Skipped, "skipped"),
    ];
    let counts = counts.into_iter().filter_map(count).collect::<Vec<_>>().join(", ");
    let verdict = match &built.publication {
        Some(Publication::Published(findings) | Publication::Unchanged(findings)) => {
            output::findings(findings, &show(prefix))
        }
        Some(Publication::Rejected(findings, kept)) => {
            output::findings(findings, &show(near(kept)))
        }
        _ => String::new(),
    };
    format!("{}: {counts}\n{verdict}", plural(built.components.len(), "component"))
}

fn as_json(built: &Built, prefix: &Path, checks: &checks::Summary) -> Value {
    let mut json = json!({
        "components": built.components,
        "prefix": prefix.to_string_lossy(),
        "published": built.is_published(),
        "findings": built.findings(),
        "checks": checks,
    });
    match &built.publication {
        Some(Publication::Rejected(_, kept)) => json["rejected"] = kept.to_string_lossy().into(),
        Some(Publication::Conflict(conflict)) => json["error"] = conflict.to_string().into(),
        _ => {}
    }
    json
}
