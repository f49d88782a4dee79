use std::io::Read;
use std::path::Path;

use super::prelude::*;
use crate::format::pattern::Pattern;
use crate::format::report::some_of;
use crate::model::rocm::clang::Clang;
use crate::model::rocm::{self, FACTS};
use crate::sys::files;

const NAME: &str = RuleId::DeviceLibs.name();
const HELP: &str = "add the device-libs component to the stack, or install it again";

pub const RULE: Rule = Rule {
    id: RuleId::DeviceLibs,
    topic: Topic {
        name: NAME,
        finds: "device bitcode that is missing or incomplete",
        why: "clang links these files into every kernel. If the tree lacks them it takes those of \
              `/opt/rocm` silently. The rule applies if the tree has a HIP compiler or some \
              bitcode, or its stack installed bitcode. Files that LLVM has dropped over time are \
              required only if the tree's clang names them. With `--gpu`, that GPU's file must be there.",
        fix: "add the device-libs component, from the same LLVM as the compiler.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let (tree, expected) = (model.tree, &FACTS.bitcode.folder);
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
        return vec![
            Finding::new(NAME, Error, expected, headline).detail(reason).help(HELP).into(),
        ];
    };

    let is_bitcode = |path: &Path| {
        let mut magic = [0; 4];
        let read = files::open(&tree.disk(path))
            .and_then(|(mut file, _)| Ok(file.read_exact(&mut magic)?));
        read.is_ok() && matches!(&magic, b"BC\xc0\xde" | b"\xde\xc0\x17\x0b")
    };
    let whole = tree.below(&folder).map(|(path, _)| path).filter(|path| is_bitcode(path));
    let names: Vec<&Path> = whole.filter_map(|path| path.strip_prefix(&folder).ok()).collect();
    let absent = |wanted: &[Pattern]| -> Vec<String> {
        let absent = wanted.iter().filter(|wanted| !names.iter().any(|name| wanted.matches(name)));
        absent.map(Pattern::to_string).collect()
    };
    let (mut missing, mut if_asked) =
        (absent(&FACTS.bitcode.required), absent(&FACTS.bitcode.if_clang_asks));
    let clang = (!if_asked.is_empty()).then(|| Clang::find(tree)).flatten();
    if_asked.retain(|file| {
        clang.as_ref().is_some_and(|clang| clang.knows(file.trim_end_matches(".bc")))
    });
    missing.extend(if_asked);
    let for_gpus = model.policy.gpu.iter().filter_map(|gpu| gpu.bitcode_file());
    missing.extend(for_gpus.filter(|file| !names.contains(&Path::new(file))));
    if missing.is_empty() {
        return Vec::new();
    }
    let finding = Finding::new(
        NAME,
        Error,
        &folder,
        format!("the device bitcode in {} is incomplete", show(&folder)),
    );
    vec![
        finding
            .detail(format!("missing, or not bitcode: {}", some_of(missing, 12)))
            .help(HELP)
            .into(),
    ]
}
