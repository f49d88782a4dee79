//! `stage diff` of two single files or two output folders, of which only the kernels are compared.

use std::path::Path;

use super::exit::{Exit, Outcome};
use super::flags::SummaryFormat;
use super::{kernel_changes, output};
use crate::inspect::diff::Diff;
use crate::inspect::kernels;
use crate::report::{self, markdown_text};
use crate::runner::suite::Summary;
use crate::sys::files;
use crate::sys::paths::show;

pub fn run(old: &Path, new: &Path, format: SummaryFormat, most: usize) -> Outcome {
    let (found, bytes) = match Summary::is_output(old) || Summary::is_output(new) {
        true => (Summary::compare_kernels([old, new])?, [0, 0]),
        false => (
            kernels::compare_files(old, new)?,
            [files::open(old)?.1.len(), files::open(new)?.1.len()],
        ),
    };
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
