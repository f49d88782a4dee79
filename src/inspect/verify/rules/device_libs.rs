use std::io::Read;
use std::path::{Path, PathBuf};

use super::gpu_target::unknown_gpu;
use super::prelude::*;
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::model::gpu_code::Runtime;
use crate::model::rocm::clang::Clang;
use crate::model::rocm::{self, FACTS, bitcode};
use crate::model::tree::Tree;
use crate::sys::files;

const ID: RuleId = RuleId::DeviceLibs;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "device bitcode that is missing, incomplete, cut short, or from a newer LLVM than the tree's clang",
        why: "clang links these files into every kernel. If the tree lacks them it takes those of \
              `/opt/rocm` silently. The rule applies if the tree has a HIP compiler or some \
              bitcode, or its stack installed bitcode. Files that LLVM has dropped over time are \
              required only if the tree's clang asks for them. With `--gpu`, that GPU's file must be there.",
        fix: "add the device-libs component, from the same LLVM as the compiler.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let (tree, expected) = (model.tree, &FACTS.bitcode.folder);
    let help = model.advice.add_component("device-libs") + ", or install it again";
    let was_installed =
        model.was_installed(expected) || model.was_installed(paths::parent(expected));
    let Some(folder) = rocm::bitcode_folder(tree).filter(|_| !was_installed || tree.has(expected))
    else {
        let reason = match rocm::compiler(tree) {
            Some(compiler) => {
                format!("{} needs it, and would fall back on /opt/rocm", show(compiler))
            }
            None if was_installed => "the stack installed it".into(),
            None => return Vec::new(),
        };
        let headline = format!("there is no device bitcode at {}", show(expected));
        return vec![Finding::new(ID, Error, expected, headline).detail(reason).help(help).into()];
    };

    let heads = heads(tree, &folder);
    let names: Vec<&Path> =
        heads.iter().filter_map(|(path, _)| path.strip_prefix(&folder).ok()).collect();
    let absent = |wanted: &[Pattern]| -> Vec<String> {
        let absent = wanted.iter().filter(|wanted| !names.iter().any(|name| wanted.matches(name)));
        absent.map(Pattern::to_string).collect()
    };
    let (mut missing, mut if_asked) =
        (absent(&FACTS.bitcode.required), absent(&FACTS.bitcode.if_clang_asks));
    let clang = Clang::find(tree);
    if_asked.retain(|file| {
        clang.as_ref().is_some_and(|clang| clang.knows(file.trim_end_matches(".bc")))
    });
    missing.extend(if_asked);
    let major = clang.as_ref().and_then(Clang::major);
    let dropped = FACTS.bitcode.until_llvm.iter();
    let still_asked = dropped.filter(|(_, last)| major.is_some_and(|major| major <= **last));
    let is_absent = |file: &String| !names.contains(&Path::new(file));
    missing.extend(still_asked.map(|(file, _)| file.clone()).filter(is_absent));

    let incomplete = |missing: Vec<String>| {
        let headline = format!("the device bitcode in {} is incomplete", show(&folder));
        let finding = Finding::new(ID, Error, &folder, headline)
            .detail(format!("missing, or not bitcode: {}", some_of(missing, 12)));
        Draft::from(finding.help(&help))
    };
    let mut drafts = clang.map(|clang| too_new(&clang, &heads)).unwrap_or_default();
    for gpu in &model.policy.gpu {
        match gpu.bitcode_file().filter(is_absent) {
            Some(file) if Runtime::of(tree).not_knowing(gpu).is_some() => {
                drafts.push(incomplete(vec![file]).symptom_of([unknown_gpu(gpu)]));
            }
            file => missing.extend(file.filter(|file| !missing.contains(file))),
        }
    }
    let is_reported = |path: &Path| missing.iter().any(|name| path.ends_with(name));
    drafts.extend(damaged(tree, &folder).filter(|path| !is_reported(path)).map(|path| {
        let finding = Finding::of_file(ID, Error, path, "is cut short, or is not bitcode");
        finding.help("install it again").caused_by(Cause::Malformed(path.into()))
    }));
    drafts.extend((!missing.is_empty()).then(|| incomplete(missing)));
    drafts
}

/// A file that cannot be opened is among those that are missing.
fn damaged<'a>(tree: &'a Tree, folder: &Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    let named =
        tree.below(folder).map(|(path, _)| path).filter(|own| paths::name(own).ends_with(".bc"));
    named.filter(|path| {
        files::open(&tree.disk(path)).is_ok_and(|(file, _)| !bitcode::is_whole(&file))
    })
}

/// The start of each bitcode file in a folder.
fn heads(tree: &Tree, folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |path: &Path| {
        let (file, mut head) = (files::open(&tree.disk(path)).ok()?.0, Vec::new());
        file.take(bitcode::HEAD_SIZE).read_to_end(&mut head).ok()?;
        bitcode::is_bitcode(&head).then(|| (path.into(), head))
    };
    tree.below(folder).filter_map(|(path, _)| read(path)).collect()
}

/// LLVM reads the bitcode of older releases, and not that of newer ones.
fn too_new(clang: &Clang<'_>, heads: &[(PathBuf, Vec<u8>)]) -> Vec<Draft> {
    let Some(own) = clang.major() else { return Vec::new() };
    let draft = |(path, head): &(PathBuf, Vec<u8>)| {
        let producer = bitcode::producer_major(head).filter(|producer| *producer > own)?;
        let finding = Finding::of_file(ID, Error, path, format!("was written by LLVM {producer}"))
            .detail(format!(
                "{} is of LLVM {own}, and cannot read newer bitcode",
                show(&clang.program)
            ))
            .help("build the device libraries with the tree's own clang");
        Some(finding.caused_by(Cause::Own(producer.to_string())))
    };
    heads.iter().filter_map(draft).collect()
}
