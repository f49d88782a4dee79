use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::checks::{self, CheckFlags};
use super::display::Display;
use super::flags::{FormatFlag, HostFlags};
use super::stack_flags::{StackFlags, component_names};
use super::{Exit, Outcome, UNABLE, output};
use crate::build::pipeline::{self, Built, Publication, Status, bundle_of};
use crate::build::store::Remote;
use crate::format::fetch::Network;
use crate::format::report::{self, Finding};
use crate::format::setting::Name;
use crate::sys::paths::show;
use crate::sys::{Error, files, process};

/// Build or unpack each component, merge them into one prefix, verify it and publish it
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
    request.check = component_names(&request.stack, &args.checks.check)?;
    request.bundles =
        args.bundle_dir.clone().unwrap_or_else(|| near(&prefix.with_added_extension("failures")));
    let address = args.remote_cache.as_ref().filter(|address| !address.is_empty());
    request.remote =
        address.map(|address| Remote::new(address.as_ref(), args.remote_read_only)).transpose()?;

    let display = Display::default();
    let built = pipeline::build(&request, &prefix, &|event| display.show(event))?;
    process::check_interrupt()?;
    report_failures(&built, &args.prefix);
    let checks = checks::Summary::new(&built.checks, &baseline);
    args.checks.write_junit(&built.checks)?;
    let (findings, is_published): (&[Finding], _) = match &built.publication {
        Some(Publication::Published(findings) | Publication::Unchanged(findings)) => {
            (findings, true)
        }
        Some(Publication::Rejected(findings, _)) => (findings, false),
        _ => (&[], false),
    };
    output::print(match args.format.is_json() {
        true => report::json(&as_json(&built, &prefix, findings, is_published, &checks)),
        false => as_text(&built, &args.prefix) + &checks.text(),
    })?;
    let is_at_fault =
        !is_published || checks.has_failed() || report::fails(findings, args.deny_warnings);
    Ok(if built.was_prevented() { Exit::Code(UNABLE) } else { Exit::fault_if(is_at_fault) })
}

/// From the working folder, if that is shorter.
fn near(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).into()
}

fn report_failures(built: &Built, prefix: &Path) {
    let of_components =
        built.components.iter().filter_map(|one| Some((&one.name, one.failure.as_ref()?)));
    let of_checks =
        built.checks.iter().filter_map(|one| Some((&one.name, one.result.as_ref().err()?)));
    let mut told: Vec<String> = Vec::new();
    for (name, failure) in of_components.chain(of_checks) {
        // One source that cannot be fetched stops each of its components.
        if !told.contains(&failure.message()) || bundle_of(failure).is_some() {
            output::error(describe(name, failure));
            told.push(failure.message());
        }
    }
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

fn describe(name: &Name, failure: &Error) -> String {
    let help = failure.advice().map(|help| format!("help: {help}"));
    let evidence =
        bundle_of(failure).map(|folder| format!("logs, evidence and repro.sh: {}", show(folder)));
    let message = format!("{name}: {}", failure.message());
    let lines: Vec<&str> =
        message.split('\n').chain(help.as_deref()).chain(evidence.as_deref()).collect();
    lines.join("\n  ")
}

fn as_text(built: &Built, prefix: &Path) -> String {
    let count = |status, word: &str| {
        let count = built.components.iter().filter(|one| one.status == status).count();
        (count > 0).then(|| format!("{count} {word}"))
    };
    let counts = [
        (Status::Built, "built"),
        (Status::Cached, "cached"),
        (Status::Failed, "failed"),
        (Status::Skipped, "skipped"),
    ];
    let counts = counts
        .into_iter()
        .filter_map(|(status, word)| count(status, word))
        .collect::<Vec<_>>()
        .join(", ");
    let verdict = match &built.publication {
        Some(Publication::Published(findings) | Publication::Unchanged(findings)) => {
            report::text(findings, &show(prefix), output::palette())
        }
        Some(Publication::Rejected(findings, kept)) => {
            report::text(findings, &show(near(kept)), output::palette())
        }
        _ => String::new(),
    };
    format!("{}: {counts}\n{verdict}", report::plural(built.components.len(), "component"))
}

fn as_json(
    built: &Built,
    prefix: &Path,
    findings: &[Finding],
    is_published: bool,
    checks: &checks::Summary,
) -> Value {
    let mut json = json!({
        "components": built.components,
        "prefix": prefix.to_string_lossy(),
        "published": is_published,
        "findings": findings,
        "checks": checks,
    });
    match &built.publication {
        Some(Publication::Rejected(_, kept)) => json["rejected"] = kept.to_string_lossy().into(),
        Some(Publication::Conflict(conflict)) => json["error"] = conflict.to_string().into(),
        _ => {}
    }
    json
}
