//! `stage image`: an OCI image of a tree on a base, with no daemon and no root.

mod authorize;
mod base;
mod config;
mod credentials;
mod layers;
mod layout;
mod oci;
mod reference;
mod registry;
mod rootfs;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::pack::{Archive, Draft};
use super::payload::Payload;
use super::{Codec, Compression, Selection, place_outside, recorded_time, sbom};
use crate::elf::Soname;
use crate::host::Host;
use crate::report::{self, Finding};
use crate::stored;
use crate::sys::paths;
use crate::sys::scratch::Scratch;
use crate::tree::Tree;
use crate::verify::{self, Options};
pub use base::Source;
use base::{Base, Fetch};
use layers::Place;
use oci::{Address, Blob, Image};
pub use reference::{Reference, parse_tag};
use registry::{Registry, Transfer};
use rootfs::RootFs;

/// Takes a line about work that is under way.
pub type Progress<'a> = &'a dyn Fn(&str);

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

enum Output {
    Layout(PathBuf),
    Archive(Draft),
    None,
}

pub fn make(request: &Request, progress: Progress<'_>) -> io::Result<Made> {
    let (time, tree) = (recorded_time()?, Tree::scan(&request.prefix, crate::elf::Arch::NATIVE)?);
    let debug =
        request.debug_output.as_ref().map(|name| Draft::new(&tree.root, name, None)).transpose()?;
    let (output, scratch) = open_output(request, &tree)?;
    let registry =
        request.pushes.then(|| Registry::connect(&request.name, request.plain_http)).transpose()?;

    let (mut base, mut rootfs) = match &request.base {
        Some(source) => {
            let earlier =
                if let Output::Layout(folder) = &output { Some(folder.as_path()) } else { None };
            let fetch = Fetch {
                downloads: &scratch.join("base"),
                earlier,
                plain_http: request.plain_http,
                progress,
            };
            (fetch.base(source))
                .and_then(|base| {
                    RootFs::read(&base.layers, &scratch.join("kept")).map(|own| (base, own))
                })
                .map_err(|error| io::Error::other(format!("the base {source}: {error}")))?
        }
        None => Default::default(),
    };
    let place = Place::claim(request.at.as_ref(), &mut rootfs)?;
    let mut variables = variables::of_image(&base.config.container.env, &tree, &request.at);
    variables.extend(request.variables.iter().cloned());

    let host = match request.base {
        Some(_) => container(&rootfs, &scratch.join("root"), &variables, request, &tree)?,
        None => Host::new(None)?.with_library_path(""),
    };
    let findings = verify::verify_tree(&tree, &host, &request.verify);
    if report::fails(&findings, false) {
        return Ok(Made { findings, ..Made::default() });
    }
    let payload = Payload::new(&tree, request.selection, &host, &request.verify)?;
    if !payload.findings.is_empty() {
        return Ok(Made { findings: payload.findings, ..Made::default() });
    }

    base.config.set_time(time);
    base.config.container.env =
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (image, layers) = assemble(base, &payload, &place, request, &scratch)?;
    let never = AtomicBool::new(false);
    let debug = debug.map(|draft| draft.write(&payload.debug_items, &never)).transpose()?;
    let run = Some(run_line(request, &output));
    match output {
        Output::Layout(folder) => {
            layout::write(&image, &request.name, &folder, &scratch.join("layout"))?
        }
        Output::Archive(draft) => {
            _ = draft.write(&layout::archive_items(&image, &request.name)?, &never)?.publish()?
        }
        Output::None => {}
    }
    let debug_archive = debug.map(|written| written.publish()).transpose()?;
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

/// Checks the output, and makes a scratch folder on its file system, from which blobs are linked.
fn open_output(request: &Request, tree: &Tree) -> io::Result<(Output, Scratch)> {
    let Some(name) = &request.output else { return Ok((Output::None, Scratch::temporary()?)) };
    let place = place_outside(&tree.root, name)?;
    if Codec::of_archive(name).is_ok() {
        let draft = Draft::new(&tree.root, name, None)?;
        return Ok((Output::Archive(draft), Scratch::new(paths::parent(&place))?));
    }
    layout::check_output(name)?;
    let scratch = Scratch::new(if place.is_dir() { &place } else { paths::parent(&place) })?;
    Ok((Output::Layout(place), scratch))
}

/// The base as the tree's programs will meet it.
fn container(
    rootfs: &RootFs,
    root: &Path,
    variables: &BTreeMap<String, String>,
    request: &Request,
    tree: &Tree,
) -> io::Result<Host> {
    rootfs.write(root)?;
    let entries = |name: &str| {
        let list = variables.get(name).into_iter().flat_map(|list| list.split([':', ' ']));
        // The tree is judged where it is now.
        list.filter(|entry| !entry.is_empty()).map(|entry| {
            match Path::new(entry).strip_prefix(&request.at) {
                Ok(inside) => tree.root.join(inside),
                Err(_) => entry.into(),
            }
        })
    };
    let mut host =
        Host::container(root)?.with_library_path(paths::join_list(entries("LD_LIBRARY_PATH")));
    host.preloads.extend(entries("LD_PRELOAD").map(Soname::new));
    Ok(host)
}

fn assemble(
    base: Base,
    payload: &Payload,
    place: &Place,
    request: &Request,
    scratch: &Scratch,
) -> io::Result<(Image, Vec<LayerSummary>)> {
    let Base { digest, mut config, layers: mut blobs } = base;
    let mut summaries = Vec::new();
    for layer in layers::split(payload, place, blobs.len())? {
        let (blob, uncompressed) =
            layer.write(request.compression, scratch.join(blobs.len().to_string()))?;
        config.add_layer(uncompressed, &layer.name);
        summaries.push(LayerSummary {
            name: layer.name,
            digest: blob.descriptor.digest,
            size: blob.descriptor.size,
        });
        blobs.push(blob);
    }

    let labels = &mut config.container.labels;
    labels.retain(|name, _| !name.starts_with("rocm-stage."));
    labels.insert("rocm-stage.prefix".into(), request.at.clone());
    if let Some(manifest) = &payload.manifest {
        labels.insert("rocm-stage.sbom".into(), format!("{}/{}", request.at, sbom::PATH));
        for own in &manifest.components {
            labels.insert(
                format!("rocm-stage.component.{}", own.name),
                own.version.clone().unwrap_or_default(),
            );
        }
    }
    let base_digest = digest
        .map(|digest| ("org.opencontainers.image.base.digest".to_owned(), digest.to_string()));
    labels.extend(base_digest.clone());
    labels.extend(request.labels.iter().cloned());

    let config = Blob::document(oci::CONFIG, &stored::compact(&config), &scratch.join("config"))?;
    let manifest = oci::Manifest {
        schema_version: 2,
        media_type: oci::MANIFEST.into(),
        config: config.descriptor.clone(),
        layers: blobs.iter().map(|blob| blob.descriptor.clone()).collect(),
        annotations: base_digest.into_iter().collect(),
    };
    let manifest =
        Blob::document(oci::MANIFEST, &stored::compact(&manifest), &scratch.join("manifest"))?;
    Ok((Image { manifest, config, layers: blobs }, summaries))
}

fn push(
    registry: Registry,
    image: &Image,
    request: &Request,
    progress: Progress<'_>,
) -> io::Result<()> {
    let base = request.base.as_ref().and_then(Source::reference);
    let pushed = registry.push(image, base, |blob, transfer| {
        let (digest, size) = (blob.digest.0.short(), indicatif::HumanBytes(blob.size));
        progress(&match transfer {
            Transfer::Uploaded => format!("pushed {digest} ({size})"),
            Transfer::AlreadyThere => format!("the registry has {digest} ({size})"),
        });
    });
    pushed.map_err(|error| io::Error::other(format!("cannot push {}: {error}", request.name)))
}

/// Groups go by number, read on the runner: its `render` is not the image's, nor this machine's.
fn run_line(request: &Request, output: &Output) -> String {
    const RUN: &str = "run --rm -it --device /dev/kfd --device /dev/dri \
                       $(stat -c '--group-add %g' /dev/kfd /dev/dri/renderD* | sort -u)";
    let (name, file) =
        (paths::quote(request.name.to_string()), request.output.clone().unwrap_or_default());
    match output {
        Output::Layout(_) if !request.pushes => {
            let mut image = std::ffi::OsString::from("oci:");
            image.extend([file.as_os_str(), ":".as_ref(), request.name.version().as_ref()]);
            format!("podman {RUN} {}", paths::quote(image))
        }
        Output::Archive(_) if !request.pushes => {
            format!("docker load -i {} && docker {RUN} {name}", paths::quote(file))
        }
        _ => format!("docker {RUN} {name}"),
    }
}
