use std::io::Write;

use clap::builder::PossibleValue;
use clap::{Arg, ArgAction, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use super::exit::{Exit, Outcome};
use super::output;
use crate::sys::Result;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stage completions bash > ~/.local/share/bash-completion/completions/stage"
)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage man | man -l -")]
pub struct Page {
    /// Print the command reference as Markdown instead
    #[arg(long)]
    markdown: bool,
}

pub fn completions(args: Completions, whole: Command) -> Outcome {
    // The generators list hidden subcommands too.
    let visible = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("stage").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "stage", &mut script);
    output::print(script)?;
    Ok(Exit::Fine)
}

pub fn page(args: Page, whole: Command) -> Outcome {
    let mut whole = whole.disable_help_subcommand(true);
    whole.build();
    output::print(if args.markdown { reference(&whole) } else { roff(&whole)? })?;
    Ok(Exit::Fine)
}

fn visible_commands(whole: &Command) -> impl Iterator<Item = &Command> {
    let commands = whole.get_subcommands();
    let all = commands.flat_map(|command| [command].into_iter().chain(command.get_subcommands()));
    all.filter(|command| !command.is_hide_set())
}

/// One page, with a section for each command.
fn roff(whole: &Command) -> Result<String> {
    let (mut page, top) = (Vec::new(), Man::new(whole.clone()));
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_extra_section(&mut page)?;
    for command in visible_commands(whole) {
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
    Ok(String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH DESCRIPTION"))
}

/// `docs/reference/commands.md`.
fn reference(whole: &Command) -> String {
    let name = |command: &Command| command.get_bin_name().unwrap_or_default().to_owned();
    let about =
        |command: &Command| command.get_about().map(ToString::to_string).unwrap_or_default();
    let mut text = String::from(
        "# Commands\n\n`stage man --markdown` prints this page, and `stage COMMAND --help` one part \
         of it.\n\n| Command | Purpose |\n|---|---|\n",
    );
    for command in visible_commands(whole) {
        let (name, about) = (name(command), table_cell(&about(command)));
        text += &format!("| [`{name}`](#{}) | {about} |\n", name.replace(' ', "-"));
    }
    text += "\nEvery command takes these:\n";
    text += &argument_table(whole.get_arguments().filter(|arg| is_common(whole, arg)));
    text += &after_help(whole);
    for command in visible_commands(whole) {
        let usage = command.clone().render_usage().to_string();
        let usage: Vec<&str> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
        text += &format!("\n## {}\n\n{}.\n", name(command), about(command));
        text += &format!("\n```text\n{}\n```\n", usage.join("\n"));
        let mut own: Vec<&Arg> =
            command.get_arguments().filter(|arg| !is_common(whole, arg)).collect();
        own.sort_by_key(|arg| !arg.is_positional());
        text += &argument_table(own.into_iter());
        text += &after_help(command);
    }
    text
}

fn is_common(whole: &Command, arg: &Arg) -> bool {
    let is_global = |own: &Arg| own.is_global_set() && own.get_id() == arg.get_id();
    matches!(arg.get_action(), ArgAction::Help) || whole.get_arguments().any(is_global)
}

fn argument_table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.filter(|arg| !arg.is_hide_set()).map(argument_row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn argument_row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    let spelling =
        format!("{}{arg}", short.map(|letter| format!("-{letter}, ")).unwrap_or_default());
    let mut meaning = vec![arg.get_help().map(ToString::to_string).unwrap_or_default()];
    let mut list = |label: &str, items: Vec<String>| {
        meaning.extend((!items.is_empty()).then(|| format!("{label}: {}", items.join(", "))));
    };
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
        let value = |value: PossibleValue| {
            let help = value.get_help().map(|help| format!(" ({help})")).unwrap_or_default();
            format!("`{}`{help}", value.get_name())
        };
        list("Values", values.map(value).collect());
        let defaults = arg.get_default_values().iter();
        list("Default", defaults.map(|value| format!("`{}`", value.display())).collect());
    }
    let aliases = arg.get_visible_aliases().unwrap_or_default();
    list("Alias", aliases.iter().map(|alias| format!("`--{alias}`")).collect());
    list("Variable", arg.get_env().iter().map(|name| format!("`{}`", name.display())).collect());
    format!("| `{}` | {}. |\n", spelling.replace('|', "\\|"), table_cell(&meaning.join(". ")))
}

/// Help is plain text with `code` in it, so `*` and `<` outside that are no markup.
fn table_cell(help: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.replace('*', "\\*").replace('<', "&lt;"),
        _ => part.into(),
    };
    let parts: Vec<String> = help.split('`').enumerate().map(part).collect();
    parts.join("`").replace('|', "\\|").replace('\n', " ")
}

/// Indented lines of the text after a command's help are examples; the rest is prose.
fn after_help(command: &Command) -> String {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines: Vec<&str> = help.lines().filter(|line| !line.is_empty()).collect();
    let is_example = |line: &str| line.starts_with(' ');
    let mut text = String::new();
    for group in lines.chunk_by(|a, b| is_example(a) == is_example(b)) {
        if is_example(group[0]) {
            let commands: String =
                group.iter().map(|line| format!("$ {}\n", line.trim())).collect();
            text += &format!("\n```console\n{commands}```\n");
        } else {
            text += &format!("\n{}\n", group.join("\n"));
        }
    }
    text
}
