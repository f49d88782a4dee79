//! `stage resolve`: what ld.so would load for a file, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashSet;
use serde::Serialize;

use crate::model::elf::Kind;
use crate::model::gpu_code::{self, Depth};
use crate::model::host::{Host, View};
use crate::model::loader::{Load, Loader, Outcome, Process, Request, Start};
use crate::model::tree::{Node, Tree};
use crate::report::lossy;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, parallel};

/// At least. Each thread has its own loader, which reads the common libraries again.
const FILES_PER_THREAD: usize = 32;

#[derive(Debug, Serialize)]
pub struct Resolution {
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    pub gpu_targets: BTreeSet<String>,
    /// In load order: each library once, and each miss.
    #[serde(skip)]
    pub libraries: Vec<Library>,
}

#[derive(Debug, Serialize)]
pub struct Library {
    pub needed: String,
    /// As the host names it.
    pub path: Option<String>,
    pub needed_by: String,
    /// The rule that found it, or why ld.so gives up.
    pub reason: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<String>,
    /// The library that brought it in, as an index into the list.
    #[serde(skip)]
    pub parent: Option<usize>,
}

pub fn resolve(files: &[PathBuf], host: &Host) -> Vec<Result<Resolution>> {
    // A file's own folder and its neighbours are this machine's, even under a sysroot's /opt.
    let own_folder = |file: &PathBuf| {
        let real = file.canonicalize().ok()?;
        let prefix = real.ancestors().nth(2).filter(|prefix| prefix.iter().count() > 2);
        Some(prefix.map_or(real.clone(), Path::to_owned))
    };
    let ordinary = files.iter().filter(|_| !host.is_live()).filter_map(own_folder);
    let ordinary: Vec<PathBuf> = ordinary.collect();
    let here = std::env::current_dir().unwrap_or_default();
    let next = AtomicUsize::new(0);
    let workers = match files.len() / FILES_PER_THREAD {
        0 | 1 => 1,
        most => most.min(parallel::processors()),
    };
    let shares = parallel::map(&vec![(); workers], workers, |_, ()| {
        let loader = Loader::new(View::new(host, None, ordinary.clone()));
        let mut share = Vec::new();
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(file) = files.get(index)
        {
            let result = resolve_one(file, &here, &loader);
            share.push((index, result.map_err(|error| error.context(show(file)))));
        }
        share
    });
    BTreeMap::from_iter(shares.into_iter().flatten()).into_values().collect()
}

/// Every program and library of a tree.
pub fn resolve_tree(tree: &Tree, host: &Host) -> Vec<Result<Resolution>> {
    let loader = Loader::of_tree(host, tree);
    let is_binary = |(_, node): &(&Path, &Node)| match node {
        Node::Binary(_) => node.elf().is_none_or(|elf| elf.kind != Kind::Inert),
        other => matches!(other, Node::Unreadable(_)),
    };
    let one = |path: &Path| {
        resolve_one(&tree.disk(path), &tree.root, &loader)
            .map_err(|error| error.context(show(path)))
    };
    tree.entries().filter(is_binary).map(|(path, _)| one(path)).collect()
}

fn resolve_one(file: &Path, here: &Path, loader: &Loader<'_>) -> Result<Resolution> {
    let read_targets = || gpu_code::read(file, Depth::Tables).map(|code| code.targets());
    let (libraries, gpu_targets) =
        match Process::start(loader, &std::path::absolute(here.join(file))?, Start::Main) {
            Ok(process) if process.objects[0].elf().has_gpu_code => {
                (libraries(&process), read_targets().map_err(Error::of)?)
            }
            Ok(process) => (libraries(&process), BTreeSet::new()),
            // A code object, a bundle or an archive loads nothing, and has targets to list.
            Err(cause) => match read_targets() {
                Ok(targets) if !targets.is_empty() => (Vec::new(), targets),
                Err(error) if is_closed(file) || !is_host_file(file, loader) => {
                    return Err(Error::of(error));
                }
                _ => return Err(Error::new(cause)),
            },
        };
    Ok(Resolution { file: file.into(), gpu_targets, libraries })
}

/// To the loader, a file in a folder that may not be entered does not exist.
fn is_closed(file: &Path) -> bool {
    file.metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Whether the loader's reason for refusing a file is the one to give.
fn is_host_file(file: &Path, loader: &Loader<'_>) -> bool {
    let found = std::path::absolute(file).map(|path| loader.view.follow(Path::new("/"), &path));
    !matches!(found, Ok(Ok((_, Node::Plain(_) | Node::Foreign))))
}

fn libraries(process: &Process) -> Vec<Library> {
    let mut libraries: Vec<Library> = Vec::with_capacity(process.objects.len());
    let mut row_of = vec![None; process.objects.len()];
    let mut listed = HashSet::with_capacity_and_hasher(process.objects.len(), Default::default());
    for load in &process.loads {
        let is_excused = match load.found() {
            // ld.so is listed where a file needs it by name.
            Some(index) => index == 0 || load.request == Request::Interpreter,
            None => matches!(load.request, Request::Auxiliary | Request::Preload),
        };
        if !is_excused && listed.insert((&load.name, load.found().ok_or(load.by))) {
            if let Some(index) = load.found() {
                row_of[index].get_or_insert(libraries.len());
            }
            libraries.push(library(process, load, row_of[load.by]));
        }
    }
    libraries
}

fn library(process: &Process, load: &Load, parent: Option<usize>) -> Library {
    let text =
        |path: &Path| path.to_str().map_or_else(|| path.to_string_lossy().into(), String::from);
    let reason = match (&load.outcome, load.attempts.last()) {
        (Outcome::Found(_), _) if load.request == Request::Preload => "ld.so.preload".into(),
        (Outcome::Found(_), Some(attempt)) => process.reason(load, attempt),
        (Outcome::Found(_), None) => "already loaded".into(),
        (Outcome::Missing, _) => "not found".into(),
        (Outcome::Refused { path, reason, .. }, _) => {
            format!("ld.so stops at {}: {reason}", paths::show(path))
        }
    };
    let tried = load.attempts.iter().filter(|_| load.found().is_none());
    Library {
        needed: show(load.name.as_path()),
        path: load.found().map(|index| text(&process.objects[index].opened)),
        needed_by: text(&process.objects[load.by].opened),
        reason,
        tried: tried
            .map(|attempt| format!("{} ({})", attempt.folder_name(), process.reason(load, attempt)))
            .collect(),
        parent,
    }
}
