//! The ROCm libraries that Python modules open, and that the ROCm of `--against` lacks.

use std::path::Path;

use crate::inspect::verify::other_rocm::OtherRocm;
use crate::inspect::verify::references::{python, python_syntax};
use crate::inspect::verify::rules::prelude::*;
use crate::model::elf::Soname;
use crate::model::rocm;
use crate::sys::grouped;

/// Of ctypes and cffi.
const CALLS: [&str; 3] = ["CDLL(", "LoadLibrary(", "dlopen("];

pub fn check(model: &Model<'_>) -> Vec<Draft> {
    let Some(rocm) = model.rocm else { return Vec::new() };
    let paths = model.tree.entries().map(|(path, _)| path);
    let modules = paths.filter(|path| path.extension().is_some_and(|end| end == "py"));
    modules.flat_map(|path| of_module(model, rocm, path)).collect()
}

fn opens(code: &str) -> bool {
    CALLS.iter().any(|call| code.contains(call))
}

/// Whether nothing is added to the name at run time, as to `libx.so.{major}`.
fn is_complete(name: &Soname) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    paths::name(name.as_path()).split('.').skip(2).all(is_number)
}

/// Whether a path leads to a ROCm in `/opt` that is not the one to load with.
fn is_of_absent_rocm(model: &Model<'_>, rocm: &OtherRocm, file: &Path) -> bool {
    let is_replaced =
        |real: &Path| (rocm.files.replaces)(file) && !real.starts_with(&rocm.tree().root);
    file.starts_with("/opt")
        && rocm::is_under_opt(file)
        && model.loader.view.host.real(file).is_none_or(|real| is_replaced(&real))
}

/// All the names of one library that a module holds are taken for alternatives.
fn of_module(model: &Model<'_>, rocm: &OtherRocm, path: &Path) -> Vec<Draft> {
    let text = python::read(model.tree, path).filter(|text| opens(text)).unwrap_or_default();
    let statements = python_syntax::statements(&text);
    let held = statements.iter().flat_map(|statement| {
        let strings =
            statement.strings.iter().filter(|own| own.contains(".so") && !own.contains(' '));
        let names = strings.map(|own| (Soname::of_file(Path::new(own)), Path::new(*own)));
        let names = names.filter(|(name, _)| rocm::is_library(name));
        names.map(move |(name, written)| (name.stem().to_owned(), (name, written, statement)))
    });
    let mut drafts = Vec::new();
    for (_, choices) in grouped(held) {
        let offered = rocm.tree().providers();
        let may_be_found = |name: &Soname| {
            !is_complete(name) || offered.contains_key(name) || model.providers().contains_key(name)
        };
        let found = Vec::from_iter(choices.iter().filter(|(name, ..)| may_be_found(name)));
        if let Some((name, written, statement)) = found.first() {
            if found.iter().all(|own| is_complete(&own.0) && is_of_absent_rocm(model, rocm, own.1))
            {
                let headline = format!("{} is not in {}", show(written), rocm.given);
                let finding = Finding::new(RuleId::Dlopen, Warning, path, headline)
                    .about(path, "opens it from Python")
                    .at_line(statement.line)
                    .detail("that works only where a ROCm is installed in that very folder")
                    .help(format!("have {} ask for {name}, without a folder", show(path)));
                drafts.push(finding.into());
            }
            continue;
        }
        let (name, _, statement) = &choices[0];
        // Importing the package is sure to get there.
        let is_sure = statement.indent == 0
            && opens(&statement.code)
            && !statement.code.contains([':', ';'])
            && !statement.code.contains(" if ")
            && path.ends_with("__init__.py")
            && path.iter().count() == 2;
        let (why, help) = rocm.explain_lack(name, path, false);
        let severity = if is_sure { Error } else { Warning };
        let finding =
            Finding::new(RuleId::Dlopen, severity, path, format!("{name} is found nowhere"))
                .about(path, "opens it from Python")
                .at_line(statement.line);
        drafts.push(finding.detail(why).help(help).into());
    }
    drafts
}
