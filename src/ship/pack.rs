//! `stage pack`: a verified tree as one archive, with its debug information in a second.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::archive_file::{Archive, Draft, Written};
use super::edits::{Added, Edits};
use super::inputs::Inputs;
use super::payload::{Payload, Sizes, scan};
use super::selection::{Refusal, Selection};
use super::strip::Strip;
use crate::inspect::fix::Patchelf;
use crate::inspect::verify::{self, Options};
use crate::model::host::Host;
use crate::report::{self, Finding};
use crate::sys::{Result, paths};

pub struct Request {
    pub prefix: PathBuf,
    pub output: PathBuf,
    /// By default beside `output`.
    pub debug_output: Option<PathBuf>,
    pub inputs: Inputs,
    pub level: Option<u32>,
    pub edits: Edits,
    pub selection: Selection,
    pub verify: Options,
    /// The machine that the tree is verified for.
    pub host: Host,
}

#[derive(Default, Serialize)]
pub struct Packed {
    pub findings: Vec<Finding>,
    /// `None` if the tree has failed.
    pub archive: Option<Archive>,
    pub debug_archive: Option<Archive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Added>,
}

pub fn pack(request: &Request, patchelf: Patchelf<'_>) -> Result<Packed> {
    let Request { selection, host, .. } = request;
    let tree = scan(&request.prefix, host.glibc.arch)?;
    request.inputs.refuse_as_output(&request.output, None)?;
    let main = Draft::new(&tree.root, &request.output, request.level)?;
    let debug = match request.selection.strip {
        Strip::None => None,
        _ => {
            let name = request.debug_output.clone().unwrap_or_else(|| debug_name(&request.output));
            request.inputs.refuse_as_output(&name, None)?;
            Some(Draft::new(&tree.root, &name, request.level)?)
        }
    };
    main.check_differs(debug.as_ref())?;
    let edited = request.edits.apply(tree, &request.verify, main.folder(), patchelf)?;

    // Checking and compressing overlap; the archives get their names only once the tree has passed.
    let has_failed = AtomicBool::new(false);
    let is_wanted = || !has_failed.load(Ordering::Relaxed);
    let (spare, options) = (main.folder().to_owned(), selection.options_for_whole(&edited.options));
    let write = |payload: Payload| {
        let main = main.write_while(&payload.items, &is_wanted)?;
        let debug = debug.map(|draft| draft.write_while(&payload.debug_items, &is_wanted));
        Ok((payload, main, debug.transpose()?))
    };
    let (mut findings, written) = std::thread::scope(|scope| {
        let checking = scope.spawn(|| {
            let findings = verify::verify_tree(&edited.tree, host, &options);
            has_failed.store(report::fails(&findings, false), Ordering::Relaxed);
            findings
        });
        let written = Payload::new(&edited, selection, host, &spare).and_then(write);
        (checking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), written)
    });
    let refused = |findings| Packed { findings: edited.explain(findings), ..Packed::default() };
    match written {
        _ if report::fails(&findings, false) => Ok(refused(findings)),
        Err(Refusal::OnceTrimmed(findings)) => Ok(refused(findings)),
        Err(Refusal::Io(error)) => Err(error),
        Ok((payload, main, debug)) => {
            payload.add_findings(&mut findings);
            let debug_archive = debug.map(Written::publish).transpose()?;
            Ok(Packed {
                findings,
                archive: Some(main.publish()?),
                debug_archive,
                sizes: payload.sizes,
                added: edited.added.clone(),
            })
        }
    }
}

/// `rocm.debug.tar.zst` for `rocm.tar.zst`.
fn debug_name(output: &Path) -> PathBuf {
    let name = paths::bytes(output);
    let at = memchr::memmem::rfind(name, b".t").unwrap_or(name.len());
    paths::from_bytes(&[&name[..at], b".debug", &name[at..]].concat()).into()
}
