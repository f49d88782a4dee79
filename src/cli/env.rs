use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::HomeFlag;
use super::output;
use crate::model::host::Host;
use crate::model::input::Input;
use crate::report;
use crate::runner::run::{Harness, Options, shell};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eval \"$(stage env staging)\"\n  \
                        stage env staging --format fish | source\n  \
                        stage env staging --format github >> \"$GITHUB_ENV\"")]
pub struct Args {
    /// The tree's folder
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// The shell or system that reads the output
    #[arg(long, visible_alias = "shell", value_enum, default_value_t = Format::Sh)]
    format: Format,
    #[command(flatten)]
    home: HomeFlag,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(aliases = ["text", "bash", "zsh"])]
    Sh,
    Fish,
    Github,
    Json,
}

pub fn run(args: Args) -> Outcome {
    Input::require_folder(&args.prefix, "the variables must name a folder that stays")?;
    let options = Options { store: args.home.cache_dir, ..Options::default() };
    let changes = Harness::new(&args.prefix, &Host::new(None)?, &options)?.changes;
    output::print(match args.format {
        Format::Sh => shell::posix(&changes),
        Format::Fish => shell::fish(&changes),
        Format::Github => shell::github(&changes)?,
        Format::Json => {
            let variables: BTreeMap<_, _> = (changes.0.iter())
                .map(|(name, value)| (name, value.as_ref().map(|value| value.to_string_lossy())))
                .collect();
            report::json(&json!({ "variables": variables }))
        }
    })?;
    Ok(Exit::Fine)
}
