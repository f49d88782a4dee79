use std::fmt::Write;
use std::path::PathBuf;

use indicatif::HumanBytes;

use super::exit::{Exit, Outcome};
use super::flags::SummaryFormat;
use super::{diff_files, kernel_changes, output};
use crate::format::prose::{plural, some_of};
use crate::inspect::diff::{self, Change, Component, Diff, File, Impact, Kind, Status};
use crate::inspect::kernels::{compare_files, is_compiled_file};
use crate::model::input::Input;
use crate::report::{self, Palette, Severity, markdown_text};
use crate::runner::suite::Summary;
use crate::sys::files;
use crate::sys::paths::show;

/// How many items of a list are shown without `--all`.
const SHOWN: usize = 10;
/// GitHub refuses a comment of more than 65,536 characters.
const COMMENT_LIMIT: usize = 60_000;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stage diff rocm.tar.zst staging\n  \
                        stage diff old new --format markdown > comment.md")]
pub struct Args {
    /// The earlier tree: a folder, a tar archive, a wheel, or an OCI image as PATH[:TAG]. Of two files with GPU code, or two output folders of `stage test`, the kernels are compared
    old: PathBuf,
    /// The later tree
    new: PathBuf,
    /// List every change, file and symbol, not only the first ten of each
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = SummaryFormat::Text)]
    format: SummaryFormat,
}

pub fn run(args: Args) -> Outcome {
    let most = if args.all { usize::MAX } else { SHOWN };
    let (old, new) = (args.old.as_path(), args.new.as_path());
    if is_compiled_file(old)? || is_compiled_file(new)? {
        let found = compare_files(old, new)?;
        let bytes = [files::open(old)?.1.len(), files::open(new)?.1.len()];
        return diff_files::print([old, new], found, bytes, args.format, most);
    }
    let inputs = rayon::join(|| Input::open(old), || Input::open(new));
    let inputs = [inputs.0?, inputs.1?];
    if inputs.iter().any(Summary::is_output) {
        let found = Summary::compare_kernels(&inputs)?;
        return diff_files::print([old, new], found, [0, 0], args.format, most);
    }
    let diff = diff::diff(inputs)?;
    let subject = format!("{} to {}", show(&args.old), show(&args.new));
    output::print(match args.format {
        SummaryFormat::Text => text(&diff, &subject, most, output::palette()),
        SummaryFormat::Json => report::json(&diff),
        SummaryFormat::Markdown => markdown(&diff, &subject, most),
    })?;
    Ok(Exit::fault_if(!diff.components.is_empty()))
}

fn text(diff: &Diff, subject: &str, most: usize, palette: Palette) -> String {
    let mut text = String::new();
    for component in &diff.components {
        let facts = [version(component), size(component.bytes)];
        let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
        _ = writeln!(text, "{}: {}", palette.bold(&name(diff, component)), facts.join(", "));
        for change in component.changes.iter().take(most) {
            let severity = match change.impact {
                Impact::Breaking => Severity::Error,
                Impact::Risky => Severity::Warning,
                Impact::Note => Severity::Note,
            };
            let label = palette.severity(severity, &format!("{:<8}", change.impact.name()));
            _ = writeln!(text, "  {label}  {}", change.message);
            details(change, most).iter().for_each(|line| _ = writeln!(text, "{:12}{line}", ""));
        }
        text.extend(
            rest(component.changes.len(), most, "change").map(|line| format!("  {line}\n")),
        );
        for file in component.files.iter().take(most) {
            _ = writeln!(text, "  {:<8}  {}", status(file.status), file_line(file));
        }
        text.extend(rest(component.files.len(), most, "file").map(|line| format!("  {line}\n")));
        text.push('\n');
    }
    text += &kernel_changes::text(&diff.kernels, most, palette);
    diff.not_checked.iter().for_each(|what| _ = writeln!(text, "not checked: {what}"));
    text + &format!("{subject}: {}\n", summary(diff))
}

fn markdown(diff: &Diff, subject: &str, most: usize) -> String {
    let mut text = format!("### {}\n", markdown_text(&format!("{subject}: {}", summary(diff))));
    if !diff.components.is_empty() {
        text += "\n| Component | Worst change | Version | Files | Size |\n|---|---|---|--:|---|\n";
    }
    for component in &diff.components {
        let cells = [
            name(diff, component),
            component.impact.name().into(),
            version(component),
            component.files.len().to_string(),
            size(component.bytes),
        ];
        _ = writeln!(text, "| {} |", cells.map(|cell| markdown_text(&cell)).join(" | "));
    }
    text += &kernel_changes::markdown(&diff.kernels, most);
    for (index, component) in diff.components.iter().enumerate() {
        let section = markdown_section(&name(diff, component), component, most);
        if most == SHOWN && text.len() + section.len() > COMMENT_LIMIT {
            let left = plural(diff.components.len() - index, "more component");
            _ = writeln!(text, "\nThe details of {left} are left out; `--all` lists them.");
            break;
        }
        text += &section;
    }
    for what in diff.not_checked.iter().take(most) {
        _ = writeln!(text, "\nNot checked: {}.", markdown_text(what));
    }
    text
}

fn markdown_section(name: &str, component: &Component, most: usize) -> String {
    let mut text = format!("\n#### {}\n", markdown_text(name));
    if !component.changes.is_empty() {
        text.push('\n');
    }
    for change in component.changes.iter().take(most) {
        _ = writeln!(text, "- **{}**: {}", change.impact.name(), markdown_text(&change.message));
        details(change, most)
            .iter()
            .for_each(|line| _ = writeln!(text, "  - {}", markdown_text(line)));
    }
    text.extend(rest(component.changes.len(), most, "change").map(|line| format!("- {line}\n")));
    if !component.files.is_empty() {
        let count = plural(component.files.len(), "file");
        _ = writeln!(text, "\n<details><summary>{count}</summary>\n");
        for file in component.files.iter().take(most) {
            _ = writeln!(text, "- {}: {}", status(file.status), markdown_text(&file_line(file)));
        }
        text.extend(rest(component.files.len(), most, "file").map(|line| format!("- {line}\n")));
        text += "\n</details>\n";
    }
    text
}

/// Who uses what is gone, then the lost symbols that nothing in the tree uses.
fn details(change: &Change, most: usize) -> Vec<String> {
    let uses = change.uses.iter().take(most);
    let mut lines: Vec<String> = uses
        .map(|one| format!("{} is used by {}", one.name, some_of(one.by.iter().map(show), most)))
        .collect();
    lines.extend(rest(change.uses.len(), most, "used symbol"));
    if change.kind == Kind::Symbols {
        let used: foldhash::HashSet<&str> = change.uses.iter().map(|one| &*one.name).collect();
        // An import with no version takes a symbol that has one.
        let is_used = |symbol: &str| {
            used.contains(symbol)
                || symbol.split_once('@').is_some_and(|(name, _)| used.contains(name))
        };
        let unused = some_of(change.old.iter().filter(|symbol| !is_used(symbol)), most);
        lines.extend((!unused.is_empty()).then(|| format!("not used in the tree: {unused}")));
    }
    lines
}

fn rest(count: usize, most: usize, noun: &str) -> Option<String> {
    (count > most).then(|| format!("and {}", plural(count - most, &format!("more {noun}"))))
}

fn name(diff: &Diff, component: &Component) -> String {
    match &component.name {
        Some(name) => show(name),
        None if diff.components.len() + diff.unchanged.len() == 1 => "the tree".into(),
        None => "outside any component".into(),
    }
}

fn version(component: &Component) -> String {
    let [old, new] = component.versions.each_ref().map(|version| version.as_ref().map(show));
    match component.status {
        Status::Added | Status::Removed => {
            let words = [Some(status(component.status).into()), old, new];
            words.into_iter().flatten().collect::<Vec<_>>().join(" ")
        }
        _ if old == new => new.unwrap_or_default(),
        _ => [old, new].map(|version| version.unwrap_or("no version".into())).join(" to "),
    }
}

fn status(status: Status) -> &'static str {
    match status {
        Status::Added => "added",
        Status::Removed => "removed",
        Status::Changed => "changed",
        Status::Mode => "mode",
    }
}

fn file_line(file: &File) -> String {
    let path = show(&file.path);
    match (file.status, &file.targets) {
        (Status::Changed, [Some(old), Some(new)]) => {
            format!("{path} -> {} (was {})", show(new), show(old))
        }
        (Status::Changed, [Some(old), None]) => format!("{path} (was a link to {})", show(old)),
        (_, [_, Some(target)] | [Some(target), _]) => format!("{path} -> {}", show(target)),
        (Status::Mode, _) if file.executable[1] => format!("{path} (now executable)"),
        (Status::Mode, _) => format!("{path} (no longer executable)"),
        _ if file.bytes[0] == file.bytes[1] => path,
        _ => format!("{path} ({})", growth(file.bytes)),
    }
}

fn growth([old, new]: [u64; 2]) -> String {
    format!("{}{}", if new < old { '-' } else { '+' }, HumanBytes(old.abs_diff(new)))
}

fn size(bytes @ [old, new]: [u64; 2]) -> String {
    let growth = if old == new { String::new() } else { format!(" ({})", growth(bytes)) };
    format!("{}{growth}", HumanBytes(new))
}

fn summary(diff: &Diff) -> String {
    if diff.components.is_empty() {
        let scope = if diff.not_checked.is_empty() { "" } else { " in what was checked" };
        return format!("no changes{scope}");
    }
    let named = diff.components.iter().filter(|component| component.name.is_some()).count();
    let all = plural(named + diff.unchanged.len(), "component");
    let files = plural(diff.components.iter().map(|one| one.files.len()).sum(), "file");
    let of = if named == 0 { String::new() } else { format!("{named} of {all} and ") };
    let changes = || diff.components.iter().flat_map(|component| &component.changes);
    let [breaking, risky] = [Impact::Breaking, Impact::Risky]
        .map(|impact| changes().filter(|change| change.impact == impact).count());
    format!("{of}{files} changed; {breaking} breaking, {risky} risky; {}", size(diff.bytes))
}
