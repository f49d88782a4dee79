use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Exit, Outcome, output};

/// Print completions for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stage completions bash > ~/.local/share/bash-completion/completions/stage"
)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage man | man -l -")]
pub struct Page {}

pub fn completions(args: Completions) -> Outcome {
    // The generators list hidden subcommands too.
    let whole = Cli::command();
    let visible = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("stage").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "stage", &mut script);
    output::print(script)?;
    Ok(Exit::Fine)
}

/// One page, with a section for each command.
pub fn page() -> Outcome {
    let mut whole = Cli::command().disable_help_subcommand(true);
    whole.build();
    let (mut page, top) = (Vec::new(), Man::new(whole.clone()));
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_extra_section(&mut page)?;
    let commands = whole
        .get_subcommands()
        .flat_map(|command| [command].into_iter().chain(command.get_subcommands()));
    for command in commands.filter(|command| !command.is_hide_set()) {
        let (mut body, own) = (Vec::new(), Man::new(command.clone()));
        own.render_description_section(&mut body)?;
        own.render_synopsis_section(&mut body)?;
        own.render_options_section(&mut body)?;
        own.render_extra_section(&mut body)?;
        writeln!(page, ".SH \"{}\"", command.get_bin_name().unwrap_or_default())?;
        for line in String::from_utf8_lossy(&body).lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    output::print(String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH DESCRIPTION"))?;
    Ok(Exit::Fine)
}
