//! What ships for the sake of files that compile where they run.
//!
//! The source of such a compile may be put together at run time, or come from anywhere. So nothing
//! shows which headers it includes, and all of them ship.

use std::path::Path;

use rayon::prelude::*;

use crate::inspect::verify::references::headers;
use crate::model::rocm::clang::Clang;
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Node, Object, Text, Tree, is_header};
use crate::report::{Finding, RuleId, Severity};
use crate::sys::paths::{self, show};
use crate::sys::{Result, files};

pub fn headers(tree: &Tree) -> impl Iterator<Item = &Path> {
    tree.entries().map(|(path, _)| path).filter(|path| is_header(path))
}

/// Whether one of the entries that ship is a compiler.
pub fn has_compiler(tree: &Tree, ships: impl Fn(&Path) -> bool) -> bool {
    let is_driver = |path: &Path| {
        let mut names = FACTS.rocm_compilers.iter().chain(&FACTS.compilers);
        paths::parent(path).ends_with("bin") && names.any(|name| path.ends_with(name))
    };
    Clang::find(tree).is_some_and(|clang| ships(&clang.program))
        || tree.entries().any(|(path, _)| is_driver(path) && ships(path))
}

/// The programs and files of a compiler, other than headers.
pub fn toolchain(tree: &Tree) -> impl Iterator<Item = &Path> {
    let all = tree.entries().map(|(path, _)| path);
    all.filter(|path| FACTS.clang.toolchain.iter().any(|own| own.matches(path)) && tree.has(path))
}

/// If a file that ships may hand the tree's headers to hiprtc, the note that says so.
pub fn need_of_headers(tree: &Tree, ships: impl Fn(&Path) -> bool) -> Result<Option<Finding>> {
    if headers(tree).next().is_none() {
        return Ok(None);
    }
    let shipped: Vec<_> = tree.entries().filter(|(path, _)| ships(path)).collect();
    let user = shipped.par_iter().find_map_first(|&(path, node)| {
        compiles(tree, path, node).map(|does| does.then_some(path)).transpose()
    });
    Ok(user.transpose()?.map(|user| {
        let headline = format!("the headers ship, since {} compiles at run time", show(user));
        Finding::new(RuleId::Header, Severity::Note, user, headline)
            .help("leave out those that its kernels never include with --drop GLOB")
    }))
}

fn compiles(tree: &Tree, path: &Path, node: &Node) -> Result<bool> {
    let known = &FACTS.headers_and_packages;
    let names_the_call = || files::contains(&tree.disk(path), known.compile_call.as_bytes());
    match (node, node.elf()) {
        (Node::Binary(binary), Some(elf)) => {
            let object = Object { path, binary, elf };
            let name = object.name();
            if known.compile_at_run_time.iter().any(|stem| stem == name.stem()) {
                Ok(true)
            } else if rocm::is_library(&name) {
                // ROCm's own hold their sources, and most of those include nothing.
                Ok(!headers::compiled_at_run_time(object).is_ok_and(|names| names.is_empty()))
            } else {
                names_the_call()
            }
        }
        (Node::Plain(Text::Script), _) => names_the_call(),
        (Node::Plain(_), _) if paths::name(path).ends_with(".py") => names_the_call(),
        _ => Ok(false),
    }
}
