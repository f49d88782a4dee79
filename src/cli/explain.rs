use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::FormatFlag;
use super::output;
use crate::format::toml_file;
use crate::inspect::verify::rules;
use crate::report::{self, Topic};
use crate::runner::{doctor, smoke};
use crate::sys::Error;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage explain dlopen")]
pub struct Args {
    /// A rule of `verify`, a check of `doctor` or a step of `smoke`; without one, list them all
    rule: Option<String>,
    /// Print the whole reference, as it stands in the manual
    #[arg(long, conflicts_with = "rule")]
    all: bool,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn run(args: Args) -> Outcome {
    let mut sections = vec![
        ("Rules of `stage verify`", rules::topics()),
        ("Checks of `stage doctor`", doctor::topics()),
        ("Steps of `stage smoke`", smoke::topics()),
    ];
    if let Some(name) = &args.rule {
        let names: Vec<&str> =
            sections.iter().flat_map(|(_, topics)| topics).map(|topic| topic.id.name()).collect();
        if !names.contains(&name.trim()) {
            return Err(Error::new(toml_file::unknown("rule", name, names)));
        }
        sections
            .iter_mut()
            .for_each(|(_, topics)| topics.retain(|topic| topic.id.name() == name.trim()));
        sections.retain(|(_, topics)| !topics.is_empty());
    }

    let in_full = args.all || args.rule.is_some();
    let entry = |topic: &Topic| match in_full {
        true => format!("\n{}", topic.explain()),
        false => format!("  {:<18}{}\n", topic.id, topic.finds),
    };
    let section = |(title, topics): &(&str, Vec<Topic>)| {
        format!("# {title}\n") + &topics.iter().map(entry).collect::<String>()
    };
    output::print(if args.format.is_json() {
        let topics: Vec<&Topic> = sections.iter().flat_map(|(_, topics)| topics).collect();
        report::json(&json!({ "rules": topics }))
    } else {
        sections.iter().map(section).collect::<Vec<_>>().join("\n")
    })?;
    Ok(Exit::Fine)
}
