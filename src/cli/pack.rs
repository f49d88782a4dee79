use std::path::PathBuf;

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, HostFlags};
use super::output;
use crate::build::pipeline::Tools;
use crate::fetch::Network;
use crate::format::pattern::Pattern;
use crate::format::prose::plural;
use crate::inspect::verify::{Options, settings};
use crate::model::input::{Form, Input, split_tag};
use crate::model::rocm::GpuTarget;
use crate::report::{self, Finding};
use crate::ship::pack::{self, Request};
use crate::ship::{Added, Addition, Archive, Edits, Inputs, Selection, Sizes, Strip};
use crate::store::Store;
use crate::sys::paths::show;
use crate::sys::{Error, Result, process};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stage pack staging -o rocm.tar.zst --strip debug\n  \
                        stage pack staging -o app.tar.zst --add build/app --only-app bin/app --only-gpu gfx942\n\n\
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
    host: HostFlags,
    #[command(flatten)]
    format: FormatFlag,
}

// What `pack` and `image` have in common.
#[derive(clap::Args)]
pub struct ShipFlags {
    /// Also ship this file, folder or wheel, made to load from the tree; DEST is from its top (repeatable)
    #[arg(long, value_name = "PATH[:DEST]")]
    add: Vec<PathBuf>,
    /// Leave these files out (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = pattern)]
    drop: Vec<Pattern>,
    /// What to remove from programs and libraries
    #[arg(long, value_enum, default_value_t = Strip::None)]
    strip: Strip,
    /// The archive for what is stripped [default for pack: NAME.debug.tar.zst beside NAME.tar.zst]
    #[arg(long, value_name = "FILE")]
    debug_output: Option<PathBuf>,
    /// Ship a part of the tree
    #[arg(long, value_enum, value_name = "PART")]
    only: Option<Part>,
    /// Ship the code and kernel data of these GPUs only
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    only_gpu: Vec<GpuTarget>,
    /// Ship this program or library of the tree, and what it needs (repeatable)
    #[arg(long, value_name = "PATH")]
    only_app: Vec<PathBuf>,
    /// With --only-app, also ship these files and what they need (repeatable)
    #[arg(long, value_name = "GLOB", requires = "only_app", value_parser = pattern)]
    keep: Vec<Pattern>,
    /// Fail unless what ships has code for these GPUs, as for `verify`
    #[arg(long, value_name = "gfxNNN,...", value_delimiter = ',')]
    gpu: Vec<GpuTarget>,
    /// Compression level: 1 to 19 for zstd [default: 3], 1 to 9 for gzip [default: 2]
    #[arg(long, value_name = "N")]
    pub level: Option<u32>,
    /// Settings and exceptions, as for `verify`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also let these libraries come from the host
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = pattern)]
    allow_host: Vec<Pattern>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// All but headers, static archives and build files
    Runtime,
}

fn pattern(text: &str) -> Result<Pattern, String> {
    Pattern::try_from(text.to_owned())
}

/// It is fetched only if a RUNPATH must grow, and the machine has none.
pub fn patchelf(display: &Display) -> Result<PathBuf> {
    Tools::new(&Store::locate(None)?, Network::Online, &|event| display.show(event)).patchelf()
}

impl ShipFlags {
    pub fn edits(&self) -> Result<Edits> {
        let add = self.add.iter().map(|text| Addition::parse(text)).collect::<Result<_>>()?;
        Ok(Edits { add, drop: self.drop.clone() })
    }

    pub fn inputs(&self, tree: &Input) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        // No output may be in a tree's folder at all, which is said elsewhere.
        if tree.form != Form::Folder {
            let (path, tag) = split_tag(&tree.given);
            inputs.add(path, tag);
        }
        let added = self.edits()?.add.into_iter().map(|addition| addition.source);
        added.chain(self.config.clone()).for_each(|path| inputs.add(&path, None));
        Ok(inputs)
    }

    pub fn selection(&self) -> Selection {
        Selection {
            strip: self.strip,
            is_runtime_only: self.only == Some(Part::Runtime),
            gpus: self.only_gpu.clone(),
            apps: self.only_app.clone(),
            keep: self.keep.clone(),
        }
    }

    pub fn debug_output(&self) -> Result<Option<PathBuf>> {
        match (&self.debug_output, self.strip) {
            (Some(_), Strip::None) => {
                Err(Error::new("--debug-output needs --strip debug or --strip all"))
            }
            (file, _) => Ok(file.clone()),
        }
    }

    /// GPUs on the command line replace those of `--config`, which replace those of a saved host.
    pub fn verify_options(&self, of_host: Vec<GpuTarget>) -> Result<Options> {
        let mut policy = settings::read_optional(self.config.as_deref())?;
        if !self.gpu.is_empty() || !self.only_gpu.is_empty() {
            policy.gpu.clear();
        }
        policy.gpu.extend(if self.gpu.is_empty() && policy.gpu.is_empty() {
            of_host
        } else {
            self.gpu.clone()
        });
        Ok(Options { policy, also_allow: self.allow_host.clone(), ..Options::default() })
    }
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let (host, gpus) = args.host.open_for_new_tree()?;
    let input = super::input::open(&args.prefix)?;
    let mut inputs = args.ship.inputs(&input)?;
    args.host.host.iter().for_each(|file| inputs.add(file, None));
    let request = Request {
        inputs,
        prefix: input.root.clone(),
        output: args.output,
        debug_output: args.ship.debug_output()?,
        level: args.ship.level,
        edits: args.ship.edits()?,
        selection: args.ship.selection(),
        verify: args.ship.verify_options(gpus)?,
        host,
    };
    let packed = pack::pack(&request, &|| patchelf(&Display::default()))?;
    if args.format.is_json() {
        output::print(report::json(&packed))?;
    } else {
        print_findings(&packed.findings, &show(&args.prefix))?;
        let archives = packed.archive.iter().chain(&packed.debug_archive);
        output::print(describe_added(&packed.added) + &describe_sizes(packed.sizes))?;
        output::print(archives.map(describe).collect::<String>())?;
    }
    Ok(Exit::fault_if(packed.archive.is_none()))
}

pub fn print_findings(findings: &[Finding], subject: &str) -> Result<()> {
    if !findings.is_empty() {
        output::print(output::findings(findings, subject))?;
    }
    if report::fails(findings, false) {
        output::print("nothing was written\n")?;
    }
    Ok(())
}

pub fn describe_added(added: &[Added]) -> String {
    let line = |Added { source, place, .. }: &Added| match place.as_os_str().is_empty() {
        true => format!("added {} at the top of the tree\n", show(source)),
        false => format!("added {} at {}\n", show(source), show(place)),
    };
    added.iter().map(line).collect()
}

pub fn describe_sizes(sizes: Option<Sizes>) -> String {
    sizes.map_or_else(String::new, |Sizes { whole, shipped }| {
        let [whole, shipped] = [whole, shipped].map(indicatif::HumanBytes);
        format!("shipping {shipped} of the tree's {whole}\n")
    })
}

pub fn describe(Archive { path, sha256, size, files }: &Archive) -> String {
    let (files, size) = (plural(*files, "file"), indicatif::HumanBytes(*size));
    format!("{}: {files}, {size}, sha256 {sha256}\n", show(path))
}
