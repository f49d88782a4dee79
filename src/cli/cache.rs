use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::{Format, size};
use super::output;
use crate::format::prose::plural;
use crate::report;
use crate::store::Store;
use crate::store::usage::{self, AREAS, Item, Limits};
use crate::sys::paths::show;

const DAY: u64 = 24 * 3600;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage cache prune --max-size 20G")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The store [default: $STAGE_CACHE_DIR, or stage in the XDG cache folder]
    #[arg(long, value_name = "DIR", global = true)]
    cache_dir: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text, global = true)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where the store is and what it holds
    #[command(after_help = "Example:\n  stage cache info")]
    Info,
    /// Remove what has not been used for a while; prefixes are never touched
    #[command(after_help = "Example:\n  stage cache prune --older-than 7 --max-size 20G")]
    Prune {
        /// Remove what has been idle for this many days
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
        /// Then remove the least recently used until the rest fits, as in 500M or 20G
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
        /// Remove everything
        #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
        all: bool,
        /// Show what would go
        #[arg(long)]
        dry_run: bool,
    },
}

fn total<'a>(items: impl IntoIterator<Item = &'a Item>) -> u64 {
    items.into_iter().map(|item| item.bytes).sum()
}

pub fn run(args: Args) -> Outcome {
    let store = Store::locate(args.cache_dir.as_deref())?;
    let (items, text) = match args.action {
        Action::Info => {
            let mut items = usage::items(&store)?;
            items.extend(usage::remote_items(&store)?);
            let text = overview(&store, &items);
            (items, text)
        }
        Action::Prune { older_than, max_size, all, dry_run } => {
            let idle = Duration::from_secs(if all { 0 } else { u64::from(older_than) * DAY });
            let limits = Limits { idle, bytes: max_size.unwrap_or(u64::MAX) };
            let items = usage::prune(&store, limits, dry_run, || {
                output::progress("waiting for builds to finish")
            })?;
            let mut text: String =
                items.iter().map(|item| format!("{}/{}\n", item.area, item.name)).collect();
            let verb = if dry_run { "would remove" } else { "removed" };
            let (count, size) = (plural(items.len(), "item"), HumanBytes(total(&items)));
            _ = writeln!(text, "{verb} {count}, {size}");
            (items, text)
        }
    };
    output::print(match args.format {
        Format::Text => text,
        Format::Json => report::json(
            &json!({ "path": store.root.to_string_lossy(), "bytes": total(&items), "items": items }),
        ),
    })?;
    Ok(Exit::Fine)
}

fn overview(store: &Store, items: &[Item]) -> String {
    let mut text = format!("{}: {}\n", show(&store.root), HumanBytes(total(items)));
    let remote = items.iter().map(|item| item.area).find(|area| *area == usage::REMOTE);
    for area in AREAS.map(|area| area.name()).into_iter().chain(remote) {
        let own: Vec<&Item> = items.iter().filter(|item| item.area == area).collect();
        let (count, size) = (own.len(), HumanBytes(total(own)).to_string());
        _ = writeln!(text, "  {area:<13}{count:>6}{size:>13}");
    }
    text
}
