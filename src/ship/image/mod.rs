//! `stage image`: an OCI image of a tree on a base, with no daemon and no root.

mod assemble;
mod authorize;
mod base;
mod config;
mod container;
mod credentials;
mod layers;
mod layout;
mod oci;
mod output;
mod reference;
mod registry;
mod rootfs;

use std::path::PathBuf;

use serde::Serialize;

use super::archive_file::{Archive, Draft, Written};
use super::payload::{Payload, Refusal};
use super::{Compression, Selection, recorded_time, scan};
use crate::format::report::{self, Finding};
use crate::inspect::verify::{self, Options};
use crate::model::host::Host;
use crate::sys::progress::{Event, Progress};
use crate::sys::scratch::Scratch;
use crate::sys::{Error, Result};
pub use base::Source;
use base::{Base, Fetch};
use container::Container;
use layers::Place;
use oci::{Address, Image};
use output::Output;
pub use reference::{Reference, is_host, parse_tag};
use registry::{Registry, Transfer};
use rootfs::RootFs;

pub struct Request {
    pub prefix: PathBuf,
    /// `None` gives an image that holds the tree alone.
    pub base: Option<Source>,
    /// The tree's folder in the image.
    pub at: String,
    /// A layout, or an archive if it is named like one.
    pub output: Option<PathBuf>,
    pub debug_output: Option<PathBuf>,
    pub name: Reference,
    pub pushes: bool,
    pub plain_http: bool,
    pub compression: Compression,
    pub variables: Vec<(String, String)>,
    pub labels: Vec<(String, String)>,
    pub selection: Selection,
    pub verify: Options,
}

#[derive(Default, Serialize)]
pub struct Made {
    pub findings: Vec<Finding>,
    /// `None` if the tree has failed.
    pub digest: Option<Address>,
    /// Those above the base.
    pub layers: Vec<LayerSummary>,
    /// Commands that start a container with the GPUs in it.
    pub run: Option<String>,
    pub debug_archive: Option<Archive>,
}

#[derive(Serialize)]
pub struct LayerSummary {
    pub name: String,
    pub digest: Address,
    pub size: u64,
}

pub fn make(request: &Request, progress: Progress<'_>) -> Result<Made> {
    let (time, tree) = (recorded_time()?, scan(&request.prefix)?);
    let debug = request.debug_output.as_ref().map(|name| Draft::new(&tree.root, name, None));
    let debug = debug.transpose()?;
    let (output, scratch) = Output::open(request.output.as_deref(), &tree.root)?;
    if let Output::Archive(draft) = &output {
        draft.check_differs(debug.as_ref())?;
    }
    let registry = request.pushes.then(|| Registry::connect(&request.name, request.plain_http));
    let registry = registry.transpose()?;

    let (mut base, mut rootfs) = open_base(request, &output, &scratch, progress)?;
    let place = Place::claim(request.at.as_ref(), &mut rootfs)?;
    let container = Container { tree: &tree.root, at: request.at.as_ref() };
    let root = scratch.join("root");
    let of_base = rootfs.write(&root).and_then(|()| Host::container(&root))?;
    let mut variables = container.variables(&base.config.settings.env, &of_base)?;
    variables.extend(request.variables.iter().cloned());
    let host = match request.base {
        Some(_) => container.host(of_base, &variables),
        None => Host::new(None)?.with_library_path(""),
    };

    // Listed before it is verified, so that a file that changes from here on is noticed.
    let payload = Payload::new(&tree, request.selection, &host, &request.verify);
    let findings = verify::verify_tree(&tree, &host, &request.verify);
    let payload = match payload {
        _ if report::fails(&findings, false) => return Ok(Made { findings, ..Made::default() }),
        Err(Refusal::OnceTrimmed(findings)) => return Ok(Made { findings, ..Made::default() }),
        Err(Refusal::Io(error)) => return Err(error),
        Ok(payload) => payload,
    };

    base.config.set_time(time);
    base.config.settings.env =
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (image, layers) = assemble::assemble(base, &payload, &place, request, &scratch)?;
    let debug = debug.map(|draft| draft.write(&payload.debug_items)).transpose()?;
    let run = Some(output.run_line(request));
    output.write(&image, &request.name, &scratch)?;
    let debug_archive = debug.map(Written::publish).transpose()?;
    if let Some(registry) = registry {
        push(registry, &image, request, progress)?;
    }
    Ok(Made {
        findings,
        digest: Some(image.manifest.descriptor.digest),
        layers,
        run,
        debug_archive,
    })
}

fn open_base(
    request: &Request,
    output: &Output,
    scratch: &Scratch,
    progress: Progress<'_>,
) -> Result<(Base, RootFs)> {
    let Some(source) = &request.base else { return Ok(Default::default()) };
    let (downloads, plain_http) = (&scratch.join("base"), request.plain_http);
    let open = || -> Result<_> {
        let base =
            Fetch { downloads, earlier: output.layout(), plain_http, progress }.base(source)?;
        let rootfs = RootFs::read(&base.layers, &scratch.join("kept"))?;
        Ok((base, rootfs))
    };
    open().map_err(|error| Error::new(format!("the base {source}: {error}")))
}

fn push(
    registry: Registry,
    image: &Image,
    request: &Request,
    progress: Progress<'_>,
) -> Result<()> {
    let base = request.base.as_ref().and_then(Source::reference);
    let pushed = registry.push(image, base, |blob, transfer| {
        let (digest, size) = (blob.digest.0.short(), indicatif::HumanBytes(blob.size));
        progress(Event::Note(&match transfer {
            Transfer::Uploaded => format!("pushed {digest} ({size})"),
            Transfer::AlreadyThere => format!("the registry has {digest} ({size})"),
        }));
    });
    pushed.map_err(|error| Error::new(format!("cannot push {}: {error}", request.name)))
}
