use std::path::PathBuf;

use indicatif::HumanBytes;

use super::exit::{Exit, Outcome};
use super::flags::SummaryFormat;
use super::{input, output};
use crate::model::gpu_code::Fit;
use crate::model::gpu_code::table::{self, Cell, Column, Table};
use crate::model::rocm::GpuTarget;
use crate::report::{self, markdown_text};
use crate::sys::paths::show;

/// Further columns start another block of the text table.
const WIDTH: usize = 120;
const MARKS: [(char, &str); 3] =
    [('g', "generic code"), ('s', "SPIR-V"), ('!', "some of the code is missing for that GPU")];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage targets staging --gpu gfx942,gfx1100")]
pub struct Args {
    /// A folder, a tar archive of one, a wheel, or an OCI image as PATH[:TAG]
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// Show these GPUs [default: all that the tree has code for]
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = SummaryFormat::Text)]
    format: SummaryFormat,
}

pub fn run(args: Args) -> Outcome {
    let input = input::open(&args.prefix)?;
    let table = table::table(&input.root, &args.gpu)?;
    let notes = notes(&table, &show(&args.prefix));
    output::print(match args.format {
        SummaryFormat::Json => report::json(&table),
        SummaryFormat::Text => text(&rows(&table)) + &notes.join("\n") + "\n",
        SummaryFormat::Markdown => {
            let notes: Vec<String> = notes.iter().map(|note| markdown_text(note)).collect();
            markdown(&rows(&table)) + &notes.join("\n\n") + "\n"
        }
    })?;
    Ok(Exit::fault_if(table.not_checked.iter().any(|file| file.is_corrupt)))
}

fn marks(cell: &Cell) -> String {
    let applies = [cell.fit == Fit::Generic, cell.fit == Fit::Spirv, !cell.is_complete];
    MARKS.iter().zip(applies).filter(|(_, applies)| *applies).map(|(mark, _)| mark.0).collect()
}

/// The heading, the code and the totals. None if there is no code.
fn rows(table: &Table) -> Vec<Vec<String>> {
    if table.code.is_empty() {
        return Vec::new();
    }
    let size = |bytes: u64, marks: &str| format!("{} {marks}", HumanBytes(bytes)).trim().to_owned();
    let row = |name: &str, cell: &dyn Fn(&Column) -> String| {
        [name.to_owned()].into_iter().chain(table.gpus.iter().map(cell)).collect()
    };
    let mut rows = vec![row("", &|column| column.gpu.to_string())];
    rows.extend(table.code.iter().map(|code| {
        row(&show(&code.path), &|column| match code.gpus.get(&column.gpu) {
            Some(cell) => size(cell.size.stored, &marks(cell)),
            None => "-".into(),
        })
    }));
    rows.push(row("code and data for this GPU", &|column| size(column.stored, "")));
    rows.push(row("with the rest of the tree", &|column| {
        size(column.total, if column.is_complete { "" } else { "!" })
    }));
    rows
}

fn notes(table: &Table, prefix: &str) -> Vec<String> {
    let mut used: String = table.code.iter().flat_map(|row| row.gpus.values()).map(marks).collect();
    used.extend(table.gpus.iter().any(|column| !column.is_complete).then_some('!'));
    let legend = MARKS.iter().filter(|(mark, _)| used.contains(*mark));
    let mut notes: Vec<String> = legend.map(|(mark, what)| format!("{mark}: {what}")).collect();
    for file in &table.not_checked {
        let state = if file.is_corrupt { "corrupt" } else { "not checked" };
        notes.push(format!("{state}: {}: {}", show(&file.path), file.reason));
    }
    let (size, code) = (HumanBytes(table.size), HumanBytes(table.size - table.common));
    notes.push(match table.code.is_empty() {
        true => format!("{prefix}: {size}, no GPU code found"),
        false => format!("{prefix}: {size}, of which {code} is GPU code and data"),
    });
    notes
}

fn text(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).flat_map(width).collect();
    let (mut text, mut start) = (String::new(), 1);
    while start <= widths.len() {
        let mut used = widths[0];
        let fitting = widths[start..].iter().take_while(|width| {
            used += *width + 2;
            used <= WIDTH
        });
        let end = (start + fitting.count().max(1)).min(widths.len());
        for row in rows {
            let mut line = format!("{:1$}", row[0], widths[0]);
            line.extend(
                (start..end).map(|column| format!("  {:>1$}", row[column], widths[column])),
            );
            text += line.trim_end();
            text.push('\n');
        }
        text.push('\n');
        start = if end == widths.len() { usize::MAX } else { end };
    }
    text
}

fn markdown(rows: &[Vec<String>]) -> String {
    let line = |row: &Vec<String>| {
        let cells: Vec<String> = row.iter().map(|cell| markdown_text(cell)).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let Some((heading, body)) = rows.split_first() else { return String::new() };
    let rule = format!("|---|{}\n", "---:|".repeat(heading.len() - 1));
    line(heading) + &rule + &body.iter().map(line).collect::<String>() + "\n"
}
