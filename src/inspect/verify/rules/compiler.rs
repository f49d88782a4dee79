use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::model::rocm::clang::Clang;
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Node, Text};
use crate::sys::files;

const ID: RuleId = RuleId::Compiler;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a HIP compiler without its own headers, or without a program that it starts",
        why: "clang takes `stddef.h` and its HIP wrappers from `lib/clang/VERSION`, relative to \
              its real file. It starts `lld` and `clang-offload-bundler`, and from LLVM 23 on also \
              `llvm-offload-binary` and `clang-linker-wrapper`. It looks in its own folder, and \
              otherwise silently takes whichever are on `PATH`. hipcc starts `clang++` from `llvm/bin`, \
              `lib/llvm/bin` or `bin`. It must be executable, and have the Perl files and the \
              `libclang_rt.builtins` that it names. The rule applies to the clang of a \
              tree that has ROCm in it. `stage doctor` checks the host's C++ headers.",
        fix: "install those parts of the same LLVM.",
    },
    check,
};

fn check(model: &Model<'_>) -> Vec<Draft> {
    let Some(clang) = Clang::find(model.tree) else { return Vec::new() };
    let mut drafts: Vec<Draft> = headers(model, &clang).into_iter().collect();
    let major = clang.major();
    let started = FACTS.clang.helpers.iter().filter(|known| known.since_llvm <= major);
    drafts.extend(started.filter_map(|known| helper(model, &clang, &known.names)));
    drafts.extend(driver_of_hipcc(model, &clang));
    // A lost resource folder takes the builtins along, and is one fault.
    if drafts.is_empty() {
        drafts.extend(parts_of_hipcc(model));
    }
    // Reading the driver is the slow part, so it comes last.
    let compiles_hip =
        || rocm::compiler(model.tree).is_some() && clang.knows(&FACTS.clang.headers[0]);
    if !drafts.is_empty() && !compiles_hip() {
        drafts.clear();
    }
    drafts
}

fn headers(model: &Model<'_>, clang: &Clang<'_>) -> Option<Draft> {
    let major = clang.major().map(|major| major.to_string());
    let mut folders = clang.resource_folders();
    folders.retain(|folder| {
        major.is_none() || paths::name(folder).split('.').next() == major.as_deref()
    });
    if folders.is_empty() {
        folders.push(clang.resources().join(major.as_deref().unwrap_or("VERSION")));
    }
    let missing_in = |folder: &PathBuf| {
        let mut headers = FACTS.clang.headers.iter().map(|name| folder.join("include").join(name));
        headers.find(|header| model.lacks(header))
    };
    let missing = folders.iter().map(missing_in).collect::<Option<Vec<_>>>()?.swap_remove(0);
    let finding = Finding::of_file(ID, Error, &clang.program, "lacks its own headers")
        .detail(format!("{} is missing, and every HIP compile includes it", show(&missing)))
        .help(format!(
            "add clang's resource folder, from the same LLVM, to {}",
            model.advice.place()
        ));
    Some(finding.into())
}

fn helper(model: &Model<'_>, clang: &Clang<'_>, names: &[String]) -> Option<Draft> {
    let folders = FACTS.places.clang.iter().map(PathBuf::as_path).chain(clang.program.parent());
    let versioned = clang.major().map(|major| format!("{}-{major}", names[0]));
    let mut places =
        folders.flat_map(|folder| names.iter().chain(&versioned).map(|name| folder.join(name)));
    if places.any(|path| runs(model, &path)) {
        return None;
    }
    let path = clang.program.with_file_name(&names[0]);
    let fault = if model.tree.has(&path) { "is not executable" } else { "is missing" };
    let finding = Finding::of_file(ID, Error, &path, fault)
        .detail(format!(
            "{} starts it for every HIP program, and would look on PATH",
            show(&clang.program)
        ))
        .help(format!("add {}, from the same LLVM, to {}", names[0], model.advice.place()));
    Some(finding.into())
}

fn driver_of_hipcc(model: &Model<'_>, clang: &Clang<'_>) -> Option<Draft> {
    let (tree, hipcc) = (model.tree, Path::new("bin/hipcc"));
    let (real, _) = tree.resolve(hipcc).ok()?;
    // Distributions make it start the clang of one version.
    let is_spelled = |name: &str| {
        let holds = |file: &PathBuf| files::contains(&tree.disk(file), name.as_bytes());
        [real.clone(), real.with_extension("pl")].iter().any(|file| holds(file).unwrap_or(false))
    };
    let names = match clang.major().filter(|major| is_spelled(&format!("clang++-{major}"))) {
        Some(major) => vec![format!("clang++-{major}"), format!("clang-{major}")],
        None => vec!["clang++".to_owned()],
    };
    let folders = &FACTS.places.clang;
    if folders.iter().any(|folder| names.iter().any(|name| runs(model, &folder.join(name)))) {
        return None;
    }
    let has_clang =
        |folder: &&PathBuf| FACTS.compilers.iter().any(|own| tree.has(folder.join(own)));
    let path = folders.iter().find(has_clang)?.join(&names[0]);
    let fault = if tree.has(&path) { "is not executable" } else { "is missing" };
    let finding = Finding::of_file(ID, Error, &path, fault)
        .detail(format!("{} starts it for every compile", show(hipcc)))
        .help(format!("make it a link to {}, and that executable", show(&clang.program)));
    Some(Draft::from(finding).symptom_of(model.dead_link(&path)))
}

fn parts_of_hipcc(model: &Model<'_>) -> Option<Draft> {
    let (tree, hipcc) = (model.tree, Path::new("bin/hipcc"));
    let (mut driver, node) = tree.resolve(hipcc).ok().filter(|(_, node)| node.is_file())?;
    if !runs(model, hipcc) {
        let help = format!("in the prefix: chmod +x {}", paths::quote(&driver));
        let finding = Finding::of_file(ID, Error, hipcc, "is not executable").help(help);
        return Some(Draft::from(finding).symptom_of([Cause::Malformed(driver)]));
    }
    let spells = |file: &Path, text: &str| {
        let real = tree.resolve(file).map(|(real, _)| tree.disk(&real));
        real.is_ok_and(|real| files::contains(&real, text.as_bytes()).unwrap_or(false))
    };
    let missing = |name: &str, why: &str| {
        let finding = Finding::of_file(ID, Error, hipcc, format!("lacks {name}")).detail(why);
        Some(finding.help(format!("add {name} to {}", model.advice.place())).into())
    };
    // Distributions move these, so any folder will do.
    let has = |start: &str| {
        let mut entries = tree.entries();
        entries.any(|(path, _)| paths::name(path).starts_with(start) && !model.lacks(path))
    };
    if matches!(node, Node::Plain(Text::Script)) && spells(&driver, "'/hipcc.pl'") {
        let compiled = driver.with_file_name("hipcc.bin");
        let takes_perl = spells(&driver, "$HIPCC_USE_PERL_SCRIPT = 1;") || !tree.has(&compiled);
        driver = if takes_perl { driver.with_file_name("hipcc.pl") } else { compiled };
        if model.lacks(&driver) {
            return missing(&show(&driver), "it starts that for every compile");
        }
    }
    if spells(&driver, "use hipvars;") && !has("hipvars.pm") {
        return missing("hipvars.pm", "it loads that for every compile");
    }
    let links_builtins = ["-lclang_rt.builtins", "--rtlib=compiler-rt"];
    if links_builtins.iter().any(|flag| spells(&driver, flag)) && !has("libclang_rt.builtins") {
        return missing("clang's libclang_rt.builtins", "it links that into every program");
    }
    None
}

fn runs(model: &Model<'_>, path: &Path) -> bool {
    model.resolve(path).is_ok_and(|(real, _)| files::is_executable(&model.tree.disk(&real)))
}
