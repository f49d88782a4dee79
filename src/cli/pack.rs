use std::path::PathBuf;

use super::flags::FormatFlag;
use super::{Exit, Outcome, output};
use crate::format::pattern::Pattern;
use crate::format::report::{self, Finding};
use crate::inspect::verify::{Options, settings};
use crate::ship::pack::{self, Request};
use crate::ship::{Archive, Selection, Strip};
use crate::sys::paths::show;
use crate::sys::{Error, Result, process};

/// Verify a tree and write it as a reproducible archive
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage pack staging -o rocm.tar.zst --strip debug\n\n\
                        Files have the time SOURCE_DATE_EPOCH, or else zero.")]
pub struct Args {
    /// The tree to pack
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// The archive: .tar.zst, .tar.gz or .tar
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    ship: ShipFlags,
    #[command(flatten)]
    format: FormatFlag,
}

/// What `pack` and `image` have in common.
#[derive(clap::Args)]
pub struct ShipFlags {
    /// What to remove from programs and libraries
    #[arg(long, value_enum, default_value_t = Strip::None)]
    strip: Strip,
    /// The archive for what is stripped [default for pack: NAME.debug.tar.zst beside NAME.tar.zst]
    #[arg(long, value_name = "FILE")]
    debug_output: Option<PathBuf>,
    /// Ship a part of the tree
    #[arg(long, value_enum, value_name = "PART")]
    only: Option<Part>,
    /// Compression level: 1 to 19 for zstd [default: 3], 1 to 9 for gzip [default: 2]
    #[arg(long, value_name = "N")]
    pub level: Option<u32>,
    /// Settings and exceptions, as for `verify`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also let these libraries come from the host
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = |text: &str| Pattern::try_from(text.to_owned()))]
    allow_host: Vec<Pattern>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// All but headers, static archives and build files
    Runtime,
}

impl ShipFlags {
    pub fn selection(&self) -> Selection {
        Selection { strip: self.strip, is_runtime_only: self.only == Some(Part::Runtime) }
    }

    pub fn debug_output(&self) -> Result<Option<PathBuf>> {
        match (&self.debug_output, self.strip) {
            (Some(_), Strip::None) => {
                Err(Error::new("--debug-output needs --strip debug or --strip all"))
            }
            (file, _) => Ok(file.clone()),
        }
    }

    pub fn verify_options(&self) -> Result<Options> {
        let policy = self.config.as_deref().map(settings::read).transpose()?.unwrap_or_default();
        Ok(Options { policy, also_allow: self.allow_host.clone(), ..Options::default() })
    }
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let packed = pack::pack(&Request {
        prefix: args.prefix.clone(),
        output: args.output,
        debug_output: args.ship.debug_output()?,
        level: args.ship.level,
        selection: args.ship.selection(),
        verify: args.ship.verify_options()?,
    })?;
    if args.format.is_json() {
        output::print(report::json(&packed))?;
    } else {
        print_findings(&packed.findings, &show(&args.prefix))?;
        let archives = packed.archive.iter().chain(&packed.debug_archive);
        output::print(archives.map(describe).collect::<String>())?;
    }
    Ok(Exit::fault_if(packed.archive.is_none()))
}

pub fn print_findings(findings: &[Finding], subject: &str) -> Result<()> {
    if !findings.is_empty() {
        output::print(report::text(findings, subject, output::palette()))?;
    }
    if report::fails(findings, false) {
        output::print("nothing was written\n")?;
    }
    Ok(())
}

pub fn describe(Archive { path, sha256, size, files }: &Archive) -> String {
    let (files, size) = (report::plural(*files, "file"), indicatif::HumanBytes(*size));
    format!("{}: {files}, {size}, sha256 {sha256}\n", show(path))
}
