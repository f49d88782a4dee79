//! A compile as plain commands for the translator, clang and `llc`.
//!
//! comgr adds flags of its own, which differ between releases. So they are read from its log.

use std::ffi::OsString;
use std::path::Path;

use super::comgr::Comgr;
use crate::model::compile::{self, Compile, FACTS, HEADERS_FOLDER, Step};
use crate::model::rocm;
use crate::sys::paths;
use crate::sys::script::Script;

/// Stands for the script's `$out`.
const OUT: &str = "@OUT@";
const START: &str = r#"# Usage: sh SCRIPT [PREFIX]. The tools are those of PREFIX, or else of PATH. Each command stands alone.
tree=$(cd "${1:-${ROCM_PATH:-/}}" && pwd) && out=$(mktemp -d) && cd "$(dirname "$0")" || exit 2
echo "The results go to $out""#;

/// `logs` are those of a repeat by `comgr`, and `bitcode` is what the bundle has for the backend.
pub fn script(
    comgr: &Comgr<'_>,
    compile: &Compile,
    logs: &[String],
    bitcode: Option<&Path>,
) -> Script {
    let mut script =
        Script::new("A compile that failed at run time, with the flags that comgr used.");
    script.add_text(START);
    let folders = rocm::FACTS.places.clang.iter().map(|bin| format!("$tree/{}:", bin.display()));
    script.add_text(&format!("[ $# = 0 ] || PATH=\"{}$PATH\"", String::from_iter(folders)));
    script.add_text("set -x");
    script.name_folder(comgr.tree, "\"$tree\"");
    script.name_folder(OUT.as_ref(), "\"$out\"");

    let mut before_last = 0;
    for (index, step) in compile.steps.iter().enumerate() {
        let folder = compile::step_folder(comgr.number, index);
        script.add_text(&format!("\n# {}", step.action));
        before_last = script.text().len();
        for input in step.inputs.iter().filter(|input| input.kind == "spirv") {
            let options = FACTS.translator_options.iter().map(OsString::from);
            let files = [folder.join(input.place().unwrap_or_default()).into(), "-o".into()];
            let (program, result) = (&rocm::FACTS.places.translator[0], format!("{OUT}/module.bc"));
            let words = [program.into()].into_iter().chain(options).chain(files);
            script.add_words(words.chain([result.into()]));
        }
        for line in logs.get(index).into_iter().flat_map(|log| log.lines()) {
            let found = FACTS.tool_lines.iter().find_map(|(start, tool)| {
                let rest = line.trim().strip_prefix(start)?.trim();
                Some((tool, rest.strip_prefix('"')?.strip_suffix('"')?))
            });
            let Some((tool, quoted)) = found else { continue };
            let words = quoted.split("\" \"");
            let words = words.map(|word| in_bundle(word, comgr, &folder));
            script.add_words([tool.clone()].into_iter().chain(words));
        }
    }
    if let Some((step, bitcode)) = compile.steps.last().zip(bitcode) {
        script.add_text("\n# The backend alone");
        let files = [bitcode.to_string_lossy().into(), "-o".into(), format!("{OUT}/module.o")];
        script.add_words(["llc".into()].into_iter().chain(llc_options(step)).chain(files));
    }
    if script.text().len() == before_last {
        script.add_text("echo 'This step has no plain command; use stage replay.' >&2; exit 2");
    }
    script
}

/// A word of comgr's log, with the bundle's folders in place of those that are gone.
fn in_bundle(word: &str, comgr: &Comgr<'_>, step: &Path) -> String {
    let word = word.replace(&*comgr.headers.to_string_lossy(), HEADERS_FOLDER);
    let own = format!("{}/", comgr.temporary().display());
    let split =
        word.split_once(&own).and_then(|(lead, rest)| Some((lead, rest.split_once('/')?.1)));
    let Some((lead, inner)) = split else { return word };
    match inner.split('/').next() {
        Some("input" | "include") => format!("{lead}{}/{inner}", step.display()),
        // comgr's copy of the device libraries
        Some("rocm") => format!("{lead}{}", comgr.tree.display()),
        _ => format!("{lead}{OUT}/{}", paths::name(inner.as_ref())),
    }
}

/// What makes `llc` do as the backend did in `step`.
pub fn llc_options(step: &Step) -> Vec<String> {
    let options = [&step.options[..], &step.appended].concat();
    let mut target = step.isa.rsplit("--").next().unwrap_or_default().split(':');
    let processor = target.next().unwrap_or_default();
    let of_target = target.filter_map(|feature| {
        let (name, sign) = feature.split_at_checked(feature.len().checked_sub(1)?)?;
        Some(format!("{sign}{name}"))
    });
    let of_options = options.iter().filter_map(|option| FACTS.features.get(option).cloned());
    let level = match options.iter().rev().find_map(|option| option.strip_prefix("-O")) {
        Some(level @ ("0" | "1" | "3")) => level,
        Some("fast") => "3",
        Some(_) => "2",
        None if step.bitcode().is_some() => "0",
        None => "3",
    };
    let mut words = vec![
        "-mtriple=amdgcn-amd-amdhsa".into(),
        format!("-mcpu={processor}"),
        format!("-O{level}"),
        "-filetype=obj".into(),
    ];
    words.extend(of_target.chain(of_options).map(|feature| format!("-mattr={feature}")));
    words.extend(options.windows(2).filter(|pair| pair[0] == "-mllvm").map(|pair| pair[1].clone()));
    words
}
