//! The files that tell OpenCL's loader which driver to open.

use std::path::Path;

use crate::inspect::verify::package_files;
use crate::inspect::verify::rules::prelude::*;
use crate::model::elf::Soname;
use crate::model::rocm;
use crate::sys::files;

const ID: RuleId = RuleId::Dlopen;

pub fn check(model: &Model<'_>) -> impl Iterator<Item = Draft> {
    let is_icd = |path: &&Path| {
        paths::bytes(path).ends_with(b".icd") && paths::parent(path).ends_with("OpenCL/vendors")
    };
    let all = model.tree.entries().map(|(path, _)| path).filter(is_icd);
    all.filter_map(|file| judge(model, file))
}

fn judge(model: &Model<'_>, file: &Path) -> Option<Draft> {
    let tree = model.tree;
    let bytes = files::read(&tree.disk(&tree.resolve(file).ok()?.0), files::MEGABYTE).ok()?;
    // The loader takes off the last line feed and nothing else.
    let named = paths::from_bytes(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
    let name = Soname::of_file(named);
    let own = tree.library(name.stem());
    let is_ours =
        own.is_some() || (rocm::is_library(&name) && !model.policy.allows_from_host(&name));
    let is_found = match named.is_absolute() {
        true => model.is(Profile::System) && !model.lacks(named),
        false => model.providers().contains_key(&Soname::new(named)),
    };
    if !is_ours || is_found {
        return None;
    }
    let only_here = named.is_absolute()
        && !model.is(Profile::System)
        && package_files::tails(named).any(|tail| tree.has(tail));
    let (severity, fault) = match only_here {
        true => (Warning, "which does not move with the tree"),
        false => (Error, "which the prefix lacks"),
    };
    let help = match own {
        Some(own) => {
            let (name, folder) = (own.name(), show(paths::parent(own.path)));
            format!("write only {name} in it, and put {folder} on the library path")
        }
        None => format!("add {name} to {}, or leave the file out", model.advice.place()),
    };
    let finding = Finding::of_file(ID, severity, file, format!("names {}, {fault}", show(named)))
        .detail("OpenCL's loader passes over a driver that it cannot open, and lists no device");
    Some(Draft::from(finding.help(help)).symptom_of([Cause::Absent(name)]))
}
