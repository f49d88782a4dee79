//! The `--add` that brings a library which a tree lacks, while that tree is being shipped.

use std::path::PathBuf;

use super::faults::Fault;
use super::merge::Cause;
use super::model::Model;
use crate::model::elf::Soname;
use crate::model::host::{Host, View, glibc};
use crate::model::loader::{Loader, Process, Start};
use crate::model::rocm;
use crate::report::Help;
use crate::sys::paths;

/// Puts that flag in front of `help`, if this machine has the library.
pub fn offer(model: &Model<'_>, fault: &Fault, help: Help) -> Help {
    match on_this_machine(model, fault) {
        Some(path) => {
            format!("bring it with --add {}, or {}", paths::quote(path), help.by_hand).into()
        }
        None => help,
    }
}

/// What its user loads here. A file that was added is asked as it was before its repair.
fn on_this_machine(model: &Model<'_>, Fault { user, name, cause, .. }: &Fault) -> Option<PathBuf> {
    let originals = model.options.originals.as_ref()?;
    // Neither a second glibc nor a piece of another ROCm would work.
    let is_apart = !glibc::includes(name) && !rocm::is_library(name) && !name.has_slash();
    if !is_apart || !matches!(cause, Cause::Absent(_)) {
        return None;
    }
    // `--drop` has taken it from an added folder.
    if let Some(added) = originals.iter().filter(|own| Soname::of_file(own.0) == *name).min() {
        return Some(added.1.clone());
    }
    let file = originals.get(user).cloned().unwrap_or_else(|| model.tree.disk(user));
    let host = Host::new(None).ok()?;
    let loader = Loader::new(View::new(&host, None, Vec::new()));
    let found = Process::start(&loader, &file, Start::Main).ok()?.would_find(&loader, 0, name)?;
    Some(paths::parent(&found.opened).canonicalize().ok()?.join(name.as_path()))
        .filter(|path| path.exists() && !path.starts_with(&model.tree.root))
}
