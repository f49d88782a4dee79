//! `stage diff` of two single files or two output folders, of which only the kernels are compared.

use std::path::Path;

use super::exit::{Exit, Outcome};
use super::flags::SummaryFormat;
use super::{kernel_changes, output};
use crate::inspect::diff::Diff;
use crate::inspect::kernels::Comparison;
use crate::report::{self, markdown_text};
use crate::sys::paths::show;

pub fn print(
    [old, new]: [&Path; 2],
    found: Comparison,
    bytes: [u64; 2],
    format: SummaryFormat,
    most: usize,
) -> Outcome {
    let (kernels, not_checked) = (found.changes, found.not_checked);
    let diff = Diff { kernels, not_checked, bytes, ..Diff::default() };

    let summary = kernel_changes::count(&diff.kernels);
    let summary = format!("{} to {}: {summary}; only kernels are compared", show(old), show(new));
    let unread = diff.not_checked.iter();
    output::print(match format {
        SummaryFormat::Json => report::json(&diff),
        SummaryFormat::Text => {
            let unread = String::from_iter(unread.map(|what| format!("not checked: {what}\n")));
            let changes = kernel_changes::text(&diff.kernels, most, output::palette());
            format!("{changes}{unread}{summary}\n")
        }
        SummaryFormat::Markdown => {
            let unread = unread.map(|what| format!("\nNot checked: {}.\n", markdown_text(what)));
            let changes = kernel_changes::markdown(&diff.kernels, most);
            format!("### {}\n{changes}{}", markdown_text(&summary), String::from_iter(unread))
        }
    })?;
    Ok(Exit::fault_if(!diff.kernels.is_empty()))
}
