//! The kernels' part of what `stage diff` prints.

use std::fmt::Write;

use super::kernels::COLUMNS;
use crate::format::prose::plural;
use crate::inspect::kernels::{Effect, KernelChange};
use crate::model::kernel::name::demangled;
use crate::report::{Palette, Severity, markdown_text};
use crate::sys::grouped;
use crate::sys::paths::show;

/// The rest of the comparison shares a comment's 65,536 characters with the table.
const TABLE_LIMIT: usize = 20_000;
/// The name of a template can fill a screen.
const NAME_LIMIT: usize = 200;

pub fn count(changes: &[KernelChange]) -> String {
    match changes.len() {
        0 => "no kernel differs".into(),
        1 => "1 kernel differs".into(),
        count => format!("{count} kernels differ"),
    }
}

/// Such as "3 kernels differ: 1 with more spills, 2 changed".
fn summary(changes: &[KernelChange]) -> Option<String> {
    let counts = grouped(changes.iter().map(|change| (change.effect, ()))).into_iter();
    let counts = Vec::from_iter(counts.map(|(effect, all)| {
        format!("{} {}{}", all.len(), if is_worse(effect) { "with " } else { "" }, label(effect))
    }));
    (!changes.is_empty()).then(|| format!("{}: {}", count(changes), counts.join(", ")))
}

/// The first `most`, and an empty line; nothing if none differs. With `usize::MAX`, no name is shortened.
pub fn text(changes: &[KernelChange], most: usize, palette: Palette) -> String {
    let Some(summary) = summary(changes) else { return String::new() };
    let mut text = format!("{}\n", palette.bold(&summary));
    for change in changes.iter().take(most) {
        let severity = if is_worse(change.effect) { Severity::Warning } else { Severity::Note };
        let label = palette.severity(severity, &format!("{:<14}", label(change.effect)));
        let (name, file) = (name(change, most), file(change));
        _ = writeln!(text, "  {label}  {name} for {} in {file}", change.target);
        _ = writeln!(text, "{:18}{}", "", figures(change));
    }
    if changes.len() > most {
        _ = writeln!(
            text,
            "  and {}; `--all` lists them",
            plural(changes.len() - most, "more kernel")
        );
    }
    text + "\n"
}

/// A section with the first `most`, in about 20,000 bytes or less. `usize::MAX` lifts all limits.
pub fn markdown(changes: &[KernelChange], most: usize) -> String {
    let Some(summary) = summary(changes) else { return String::new() };
    let mut text = format!("\n#### {summary}\n\n| Change | Kernel | Target | Figures | File |\n");
    text += "|---|---|---|---|---|\n";
    for (index, change) in changes.iter().enumerate() {
        let cells = [name(change, most), change.target.to_string(), figures(change), file(change)];
        let stress = if is_worse(change.effect) { "**" } else { "" };
        let cells = cells.map(|cell| markdown_text(&cell)).join(" | ");
        let row = format!("| {stress}{}{stress} | {cells} |\n", label(change.effect));
        if index == most || (most != usize::MAX && text.len() + row.len() > TABLE_LIMIT) {
            let left = plural(changes.len() - index, "more kernel");
            _ = writeln!(text, "\nAnd {left}; `--all` lists them.");
            break;
        }
        text += &row;
    }
    text
}

fn is_worse(effect: Effect) -> bool {
    effect < Effect::Changed
}

fn label(effect: Effect) -> &'static str {
    match effect {
        Effect::MoreSpills => "more spills",
        Effect::LessOccupancy => "less occupancy",
        Effect::MoreScratch => "more scratch",
        Effect::Changed => "changed",
        Effect::Added => "added",
        Effect::Removed => "removed",
    }
}

fn name(change: &KernelChange, most: usize) -> String {
    let name = show(demangled(&change.name));
    match name.char_indices().nth(NAME_LIMIT).filter(|_| most != usize::MAX) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}

fn file(change: &KernelChange) -> String {
    change.new.as_ref().or(change.old.as_ref()).map(|own| show(&*own.file)).unwrap_or_default()
}

/// Those that differ. For a kernel of one side, those that are not zero.
fn figures(change: &KernelChange) -> String {
    let mut columns = COLUMNS.to_vec();
    if change.old.is_some() && change.new.is_some() {
        columns.push(("wave size", |own| own.wave_size.to_string()));
        columns.push(("largest workgroup", |own| own.max_workgroup_size.to_string()));
    }
    let parts = Vec::from_iter(columns.iter().filter_map(|(heading, text)| {
        match [&change.old, &change.new].map(|own| own.as_ref().map(|own| text(&own.figures))) {
            [Some(old), Some(new)] => (old != new).then(|| format!("{heading} {old} to {new}")),
            [old, new] => {
                old.or(new).filter(|own| own != "0").map(|own| format!("{heading} {own}"))
            }
        }
    }));
    match parts.is_empty() {
        true => "the same figures; its code differs, or what it calls or may read".into(),
        false => parts.join(", "),
    }
}
