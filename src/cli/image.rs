use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::display::Display;
use super::exit::{Exit, Outcome};
use super::flags::FormatFlag;
use super::output;
use super::pack::{ShipFlags, describe, describe_added, describe_sizes, patchelf, print_findings};
use crate::report;
use crate::ship::image::{self, Command, Made, Reference, Request, Source};
use crate::ship::{Codec, Compression};
use crate::sys::paths::{self, show};
use crate::sys::{Error, process};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("where").args(["output", "push"]).required(true).multiple(true),
    after_help = "Example:\n  stage image staging --base registry.example.com/debian:12 -o rocm.tar\n  \
                  stage image staging --base rootfs -o app --add build/app --only-app bin/app --only-gpu gfx942\n  \
                  stage image staging --base base-layout:12 --push registry.example.com/team/rocm:1"
)]
pub struct Args {
    /// The tree to put into the image
    #[arg(default_value = "staging")]
    prefix: PathBuf,
    /// An OCI layout or archive as PATH[:TAG], a root folder or its archive, or HOST/NAME[:TAG|@DIGEST] [default: none, the tree alone]
    #[arg(long, value_name = "IMAGE")]
    base: Option<OsString>,
    /// An OCI layout to make or add to; or FILE.tar, an archive for `docker load`
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Push to HOST/NAME[:TAG], with the credentials of `docker login`
    #[arg(long, value_name = "REFERENCE", value_parser = new_name)]
    push: Option<Reference>,
    /// The image's name in an archive, as NAME[:TAG]
    #[arg(long, value_parser = local_name, default_value = "rocm-stage", conflicts_with = "push")]
    name: Reference,
    /// The image's tag [default: that of its name, or else latest]
    #[arg(long, value_parser = tag)]
    tag: Option<String>,
    /// The tree's folder in the image
    #[arg(long, value_name = "DIR", default_value = "/opt/stage", value_parser = folder)]
    at: String,
    /// What a container runs: a JSON list of words, or a line for /bin/sh
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    entrypoint: Option<Command>,
    /// Its default arguments, or the default command if there is no entrypoint; written the same way
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    cmd: Option<Command>,
    /// Set a variable in the image
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    env: Vec<(String, String)>,
    /// Set a label
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    label: Vec<(String, String)>,
    /// How to compress the new layers; zstd is smaller and faster, and older tools refuse it
    #[arg(long, value_enum, default_value_t = Codec::Gzip)]
    compression: Codec,
    /// Let registries that are not on loopback do without TLS
    #[arg(long)]
    plain_http: bool,
    #[command(flatten)]
    ship: ShipFlags,
    #[command(flatten)]
    format: FormatFlag,
}

fn new_name(text: &str) -> Result<Reference, String> {
    let name: Reference = text.parse()?;
    name.digest.map_or(Ok(name), |_| Err("a new image takes a tag, not a digest".into()))
}

/// As in podman, a name with no registry is one of `localhost`.
fn local_name(text: &str) -> Result<Reference, String> {
    let names_registry = text.split_once('/').is_some_and(|(first, _)| image::is_host(first));
    new_name(&if names_registry { text.into() } else { format!("localhost/{}", text.trim()) })
}

fn tag(text: &str) -> Result<String, String> {
    image::parse_tag(text.trim()).map_err(|cause| cause + "; a whole name goes in --name or --push")
}

/// It goes into search paths, where these characters have a meaning.
fn folder(text: &str) -> Result<String, String> {
    let inside = text.strip_prefix('/').and_then(|rest| paths::confine(Path::new(rest)));
    match inside
        .filter(|_| !text.contains([':', ';', ' ', '$']) && !text.contains(char::is_control))
    {
        Some(inside) => Ok(format!("/{}", inside.display())),
        None => Err("expected an absolute path with no space, `:`, `;` or `$` in it".into()),
    }
}

fn setting(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE".into())
}

pub fn run(args: Args) -> Outcome {
    process::catch_interrupts()?;
    let pushes = args.push.is_some();
    let name = args.push.unwrap_or(args.name);
    let input = super::input::open(&args.prefix)?;
    let request = Request {
        prefix: input.root.clone(),
        base: args.base.as_deref().map(Source::parse).transpose().map_err(Error::new)?,
        at: args.at,
        output: args.output,
        debug_output: args.ship.debug_output()?,
        name: Reference { tag: args.tag.or(name.tag), ..name },
        pushes,
        plain_http: args.plain_http,
        compression: Compression::new(args.compression, args.ship.level)?,
        entrypoint: args.entrypoint,
        cmd: args.cmd,
        variables: args.env,
        labels: args.label,
        edits: args.ship.edits()?,
        selection: args.ship.selection(),
        verify: args.ship.verify_options(Vec::new())?,
    };
    let mut inputs = args.ship.inputs(&input)?;
    if let Some(Source::Local { path, tag }) = &request.base {
        inputs.add(path, tag.as_deref());
    }
    for output in request.output.iter().chain(&request.debug_output) {
        inputs.refuse_as_output(output, Some(&request.name.version()))?;
    }
    let display = Display::default();
    let made = image::make(&request, &|| patchelf(&display), &|event| display.show(event))?;
    if args.format.is_json() {
        output::print(report::json(&made))?;
    } else {
        let on_base = request.base.as_ref().map(|base| format!(" on {base}")).unwrap_or_default();
        print_findings(&made.findings, &(show(&args.prefix) + &on_base))?;
        output::print(summary(&made, &request))?;
    }
    Ok(Exit::fault_if(made.digest.is_none()))
}

fn summary(made: &Made, request: &Request) -> String {
    let (Some(digest), Some(run)) = (made.digest, &made.run) else { return String::new() };
    let mut text: String = made.warnings.iter().map(|own| format!("warning: {own}\n")).collect();
    text += &describe_added(&made.added);
    text += &describe_sizes(made.sizes);
    for layer in &made.layers {
        let size = indicatif::HumanBytes(layer.size).to_string();
        _ = writeln!(text, "{}  {size:>10}  {}", layer.digest.0.short(), show(&layer.name));
    }
    let pushed = request.pushes.then(|| request.name.to_string());
    for place in request.output.iter().map(show).chain(pushed) {
        _ = writeln!(text, "{place}: {digest}");
    }
    text.extend(made.debug_archive.as_ref().map(describe));
    let lead = match request.base {
        Some(_) => "to run it with the GPUs",
        None => "it has no base; use it with COPY --from, or add --base and run",
    };
    text + &format!("{lead}:\n  {run}\n")
}
