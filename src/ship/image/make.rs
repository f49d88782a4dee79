//! The steps from a request to an image, in their order.

use serde::Serialize;

use super::assemble::{LayerSummary, assemble};
use super::base::{Base, BaseFetcher, Source};
use super::command::{self, Command};
use super::container::Container;
use super::gaps::Contents;
use super::layers::Destination;
use super::oci::OciDigest;
use super::output::Output;
use super::registry::Registry;
use super::request::Request;
use crate::format::oci::rootfs::{Keep, RootFs};
use crate::inspect::fix::Patchelf;
use crate::inspect::verify;
use crate::model::elf::Arch;
use crate::model::host::Host;
use crate::report::{self, Finding};
use crate::ship::archive_file::{Archive, Draft, Written, recorded_time};
use crate::ship::edits::Added;
use crate::ship::payload::{Payload, Sizes, scan};
use crate::ship::selection::Refusal;
use crate::sys::Result;
use crate::sys::progress::Progress;
use crate::sys::scratch::Scratch;

#[derive(Default, Serialize)]
pub struct Made {
    pub findings: Vec<Finding>,
    /// `None` if the tree has failed.
    pub digest: Option<OciDigest>,
    /// Those above the base.
    pub layers: Vec<LayerSummary>,
    /// Commands that start a container with the GPUs in it.
    pub run: Option<String>,
    pub debug_archive: Option<Archive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Added>,
    /// What the image lacks, though the tree passes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

pub fn make(request: &Request, patchelf: Patchelf<'_>, progress: Progress<'_>) -> Result<Made> {
    let (time, tree) = (recorded_time()?, scan(&request.prefix, Arch::NATIVE)?);
    let debug = request.debug_output.as_ref().map(|name| Draft::new(&tree.root, name, None));
    let debug = debug.transpose()?;
    let (output, scratch) = Output::open(request.output.as_deref(), &tree.root)?;
    if let Output::Archive(draft) = &output {
        draft.check_differs(debug.as_ref())?;
    }
    let edited = request.edits.apply(tree, &request.verify, &scratch.join("added"), patchelf)?;
    let tree = &edited.tree;
    let registry = request.pushes.then(|| Registry::connect(&request.name, request.plain_http));
    let registry = registry.transpose()?;

    let (mut base, mut rootfs) = open_base(request, &output, &scratch, progress)?;
    let place = Destination::claim(request.at.as_ref(), &mut rootfs)?;
    let container =
        Container { tree: &tree.root, overlays: &edited.overlays, at: request.at.as_ref() };
    let root = scratch.join("root");
    let of_base = rootfs.write(&root).and_then(|()| Host::container(&root))?;
    let mut variables = container.variables(&base.config.settings.env, &of_base)?;
    variables.extend(request.variables.iter().cloned());
    let host = match request.base {
        Some(_) => container.host(of_base, &variables),
        None => Host::new(None)?.with_library_path(""),
    };

    // Listed before it is verified, so that a file that changes from here on is noticed.
    let (selection, options) = (&request.selection, &edited.options);
    let payload = Payload::new(&edited, selection, &host, &scratch.join("rewritten"));
    let mut findings = verify::verify_tree(tree, &host, &selection.options_for_whole(options));
    let refused = |findings| Made { findings: edited.explain(findings), ..Made::default() };
    let payload = match payload {
        _ if report::fails(&findings, false) => return Ok(refused(findings)),
        Err(Refusal::OnceTrimmed(findings)) => return Ok(refused(findings)),
        Err(Refusal::Io(error)) => return Err(error),
        Ok(payload) => payload,
    };

    payload.add_findings(&mut findings);
    let shipped = payload.part.as_ref().map_or(tree, |part| &part.tree);
    if !selection.apps.is_empty() || !request.edits.drop.is_empty() {
        container.forget_unshipped(&mut variables, shipped);
        variables.extend(request.variables.iter().cloned());
    }
    base.config.settings.set_command(request.entrypoint.as_ref(), request.cmd.as_ref());
    let contents = Contents { base: &rootfs, tree: shipped, at: container.at };
    let is_named = request.entrypoint.is_some() || request.cmd.is_some();
    let program = base.config.settings.program().filter(|_| is_named);
    let mut warnings =
        Vec::from_iter(program.and_then(|name| contents.missing_program(name, &variables)));
    if request.base.is_some() {
        warnings.extend(contents.missing_for_compiler(&variables));
        warnings.extend(contents.missing_interpreters(&edited.brought.paths, &variables));
        warnings.extend(contents.missing_python(&edited.brought.paths, &variables));
    }

    base.config.set_time(time)?;
    base.config.settings.env =
        variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (image, layers) = assemble(base, &payload, &place, request, &scratch)?;
    let debug = debug.map(|draft| draft.write(&payload.debug_items)).transpose()?;
    let run = Some(output.run_line(request));
    output.write(&image, &request.name, &scratch)?;
    let debug_archive = debug.map(Written::publish).transpose()?;
    if let Some(registry) = registry {
        let base = request.base.as_ref().and_then(Source::reference);
        let pushed = registry.push(&image, base, progress);
        pushed.map_err(|error| error.context(format_args!("cannot push {}", request.name)))?;
    }
    Ok(Made {
        findings,
        digest: Some(image.manifest.descriptor.digest),
        layers,
        run,
        debug_archive,
        sizes: payload.sizes,
        added: edited.added.clone(),
        warnings,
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
        let compression = request.compression;
        let fetch =
            BaseFetcher { downloads, earlier: output.layout(), plain_http, compression, progress };
        let mut base = fetch.base(source)?;
        let rootfs = RootFs::read(&base.layers, Keep::ForLoader, &scratch.join("kept"))?;
        // A root file system has no configuration to say what a container starts.
        if base.digest.is_none() && rootfs.reaches(command::SHELL.as_ref()) {
            base.config.settings.set_command(None, Some(&Command(vec![command::SHELL.into()])));
        }
        Ok((base, rootfs))
    };
    open().map_err(|error| error.context(format_args!("the base {source}")))
}
