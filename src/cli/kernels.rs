use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::exit::{Exit, Outcome};
use super::flags::SummaryFormat;
use super::{input, output};
use crate::format::prose::plural;
use crate::inspect::kernels::{self, Files, Listed, Listing, Order, Selection, shown_names};
use crate::model::kernel::Figures;
use crate::model::rocm::GpuTarget;
use crate::report::markdown_text;
use crate::sys::paths::show;

/// A figure's heading, and its text.
type Column = (&'static str, fn(&Figures) -> String);

pub const COLUMNS: [Column; 9] = [
    ("VGPRs", |own| own.vgprs.to_string()),
    ("AGPRs", |own| own.agprs.to_string()),
    ("SGPRs", |own| own.sgprs.to_string()),
    ("VGPR spills", |own| own.vgpr_spills.to_string()),
    ("SGPR spills", |own| own.sgpr_spills.to_string()),
    ("scratch", |own| format!("{}{}", own.scratch_bytes, if own.dynamic_stack { "+" } else { "" })),
    ("LDS", |own| own.lds_bytes.to_string()),
    ("code", |own| own.code_bytes.to_string()),
    ("occupancy", |own| own.occupancy.map_or("?".into(), |waves| waves.to_string())),
];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  stage kernels staging --gpu gfx942 --sort spills --top 20\n  \
                        stage kernels build/libggml-hip.so --spills --format json"
)]
pub struct Args {
    /// A folder, a tar archive, a wheel, an OCI image, or one file with GPU code
    #[arg(default_value = "staging")]
    path: PathBuf,
    /// Only the kernels that these GPUs can run
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// Only the kernels whose name, mangled or not, contains TEXT; may be repeated
    #[arg(long, value_name = "TEXT")]
    name: Vec<String>,
    /// Only the kernels that spill registers
    #[arg(long)]
    spills: bool,
    /// The order; with a figure, the worst come first
    #[arg(long, value_enum, value_name = "KEY", default_value_t = Order::File)]
    sort: Order,
    /// Only the first N
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = SummaryFormat::Text)]
    format: SummaryFormat,
}

/// A library can have 100,000 kernels, so their text is printed as it is made.
struct Printer;

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        output::print(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn run(args: Args) -> Outcome {
    let is_one_file = kernels::is_compiled_file(&args.path)?;
    let mut listing = match is_one_file {
        true => kernels::list(&Files::one(&args.path), &args.gpu)?,
        false => {
            let input = input::open(&args.path)?;
            kernels::list(&Files::below(&input.root)?, &args.gpu)?
        }
    };
    let found = listing.kernels.len();
    let selection = Selection { names: args.name, only_spilling: args.spills, order: args.sort };
    selection.apply(&mut listing.kernels);
    let summary = format!("{}: {}", show(&args.path), summary(&listing.kernels, found, args.top));
    listing.kernels.truncate(args.top.unwrap_or(usize::MAX));

    let mut out = BufWriter::with_capacity(256 << 10, Printer);
    match args.format {
        SummaryFormat::Json => json(&mut out, &listing)?,
        SummaryFormat::Text => {
            text(&mut out, &listing.kernels, is_one_file)?;
            writeln!(out, "{}", notes(&listing, summary).join("\n"))?;
        }
        SummaryFormat::Markdown => {
            markdown(&mut out, &listing.kernels)?;
            let notes = notes(&listing, summary).into_iter().map(|note| markdown_text(&note));
            writeln!(out, "{}", Vec::from_iter(notes).join("\n\n"))?;
        }
    }
    out.flush()?;
    Ok(Exit::fault_if(listing.not_checked.iter().any(|own| own.is_corrupt)))
}

fn json(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        version: u32,
        #[serde(flatten)]
        listing: &'a Listing,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { version: 1, listing })?;
    writeln!(out)
}

fn headings() -> impl Iterator<Item = String> {
    COLUMNS.iter().map(|column| column.0).chain(["lines", "target"]).map(Into::into)
}

fn cells(kernel: &Listed) -> impl Iterator<Item = String> {
    let lines = if kernel.figures.line_tables { "yes" } else { "no" };
    let figures = COLUMNS.iter().map(|column| column.1(&kernel.figures));
    figures.chain([lines.into(), kernel.target.to_string()])
}

fn text(out: &mut impl Write, kernels: &[Listed], is_one_file: bool) -> io::Result<()> {
    if kernels.is_empty() {
        return Ok(());
    }
    let mut widths = Vec::from_iter(headings().map(|heading| heading.len()));
    for kernel in kernels {
        widths
            .iter_mut()
            .zip(cells(kernel))
            .for_each(|(width, cell)| *width = cell.len().max(*width));
    }
    let aligned = |cells: &mut dyn Iterator<Item = String>| -> String {
        cells
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:>width$}  "))
            .collect::<Vec<_>>()
            .concat()
    };
    let names = shown_names(kernels);
    writeln!(out, "{}kernel", aligned(&mut headings()))?;
    for kernel in kernels {
        let file =
            if is_one_file { String::new() } else { format!("  in {}", show(&*kernel.file)) };
        writeln!(out, "{}{}{file}", aligned(&mut cells(kernel)), names[&*kernel.name])?;
    }
    writeln!(out)
}

fn markdown(out: &mut impl Write, kernels: &[Listed]) -> io::Result<()> {
    if kernels.is_empty() {
        return Ok(());
    }
    let names = shown_names(kernels);
    writeln!(out, "| kernel | {} | file |", Vec::from_iter(headings()).join(" | "))?;
    writeln!(out, "|---|{}---|---|---|", "--:|".repeat(COLUMNS.len()))?;
    for kernel in kernels {
        let row = [names[&*kernel.name].clone()].into_iter().chain(cells(kernel));
        let row = row.chain([show(&*kernel.file)]).map(|cell| markdown_text(&cell));
        writeln!(out, "| {} |", Vec::from_iter(row).join(" | "))?;
    }
    writeln!(out)
}

fn notes(listing: &Listing, summary: String) -> Vec<String> {
    let any = |is_so: fn(&Figures) -> bool| listing.kernels.iter().any(|own| is_so(&own.figures));
    let legend = [
        any(|own| own.dynamic_stack).then_some("+: and a stack whose size is not known"),
        any(|own| own.occupancy.is_none()).then_some("?: stage does not know this GPU's limits"),
    ];
    let unread = listing
        .not_checked
        .iter()
        .map(|own| format!("{}: {own}", if own.is_corrupt { "corrupt" } else { "not checked" }));
    legend.into_iter().flatten().map(Into::into).chain(unread).chain([summary]).collect()
}

fn summary(selected: &[Listed], found: usize, top: Option<usize>) -> String {
    let mut text = plural(found, "kernel");
    if selected.len() < found {
        text = format!("{} of {text}", selected.len());
    }
    if !selected.is_empty() {
        let spilling = selected.iter().filter(|own| own.figures.spills() > 0).count();
        text += &format!(", {spilling} with spills");
    }
    text.extend(top.filter(|top| *top < selected.len()).map(|top| format!("; {top} shown")));
    text
}
