mod edits;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::inspect::verify::package_files::PackageFile;
use crate::inspect::verify::references::python::{self, Missing, Walk};
use crate::inspect::verify::references::python_syntax;
use crate::model::elf::Soname;
use crate::model::tree::{Node, Shebang, Text, Tree, is_named_like_a_library};

const ID: RuleId = RuleId::Script;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a Python module, library or program that a script names and the prefix lacks, \
                and an executable script whose `#!` line ends in CRLF",
        why: "Many of ROCm's tools are scripts, and no linker checks what they name. Imports are \
              followed from each script in a `bin` folder, and from a wheel's commands and \
              packages. One counts only outside every `try`, `if` and `def`. A library counts if \
              the tree has it under another version only, and a program if a wheel's command \
              names it by its path. These are warnings, since a script can change where it looks. \
              A script with CRLF there cannot start, which is an error for one in a `bin` folder.",
        fix: "install the file. If a module is to come from the machine, name it in `--allow-host`.",
    },
    check,
};

const PROGRAM_FOLDERS: [&str; 2] = ["bin", "libexec"];
/// In a file without one of these, a library's bare name is likelier a pattern or a message.
const LOADERS: [&str; 3] = ["CDLL(", "LoadLibrary(", "dlopen("];

fn check(model: &Model<'_>) -> Vec<Draft> {
    let (mut walk, mut drafts) = (Walk::new(model.tree), Vec::new());
    let programs = programs(model.tree);
    for file in model.package_files().iter().filter(|file| programs.contains(&file.path)) {
        match is_python_3(file) {
            true => walk.run_script(&file.path),
            false => drafts.extend(libraries(model, &file.path, &words(file), false)),
        }
    }
    if model.is(Profile::Wheel) {
        drafts.extend(run_wheel(model, &mut walk));
    }
    for (file, text) in walk.reached.iter().filter(|(_, text)| text.contains(".so")) {
        let statements = python_syntax::statements(text);
        let strings = statements.iter().flat_map(|own| own.strings.iter().map(|s| (own.line, *s)));
        let loads = LOADERS.iter().any(|call| text.contains(call));
        drafts.extend(libraries(model, file, &Vec::from_iter(strings), loads));
    }
    drafts.extend(walk.missing.iter().filter_map(|missing| module(model, missing)));
    let told = Vec::from_iter(walk.missing.iter().filter(|own| module(model, own).is_some()));
    for edits::Loss { file, line, name } in edits::losses(model) {
        if !told.iter().any(|own| own.file == file && own.line == line) {
            let headline = format!("`--drop` leaves out {name}, which a script asks for");
            let help = "keep it, unless the script can do without".into();
            drafts.push(draft(file, line, headline, "names it", help));
        }
    }
    drafts.extend(edits::unsearched_packages(model));
    let scripts = model.tree.executable_scripts();
    drafts.extend(scripts.filter_map(|path| crlf(model.tree, path, programs.contains(path))));
    drafts
}

fn crlf(tree: &Tree, script: &Path, is_command: bool) -> Option<Draft> {
    let line = Shebang::read(&tree.disk(script)).ok()?;
    // pip replaces a wheel's `#!python`.
    (line.is_broken_by_crlf && line.programs.first()?.is_absolute()).then(|| {
        let claim = "cannot start: its #! line ends in CRLF";
        Finding::of_file(ID, if is_command { Error } else { Warning }, script, claim)
            .at_line(1)
            .help("save it with LF line ends")
            .caused_by(Cause::Own(claim.into()))
    })
}

/// The real paths of the scripts that a `bin` folder holds or links to.
fn programs(tree: &Tree) -> BTreeSet<PathBuf> {
    let in_bin = tree.entries().filter(|(path, node)| {
        matches!(node, Node::Plain(Text::Script) | Node::Link(_))
            && paths::parent(path).ends_with("bin")
    });
    let real = in_bin.filter_map(|(path, _)| tree.resolve(path).ok());
    real.filter(|(_, node)| matches!(node, Node::Plain(Text::Script))).map(|own| own.0).collect()
}

fn is_python_3(file: &PackageFile) -> bool {
    let first = String::from_utf8_lossy(file.lines().next().unwrap_or_default().2);
    first.contains("python") && !first.contains("python2")
}

fn words(file: &PackageFile) -> Vec<(usize, &str)> {
    let lines = file.lines().filter_map(|(line, _, text)| Some((line, str::from_utf8(text).ok()?)));
    let ends_word = |c: char| c.is_whitespace() || "\"'=:;()".contains(c);
    lines.flat_map(|(line, text)| text.split(ends_word).map(move |word| (line, word))).collect()
}

/// Imports each top package, and starts each command.
fn run_wheel(model: &Model<'_>, walk: &mut Walk<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (file, _) in model.tree.entries().filter(|(path, _)| path.iter().count() == 2) {
        let folder = paths::name(paths::parent(file));
        if file.ends_with("__init__.py") {
            walk.run_module(folder, file, 1);
        } else if file.ends_with("entry_points.txt") && folder.ends_with(".dist-info") {
            for command in python::commands(&python::read(model.tree, file).unwrap_or_default()) {
                let Some(source) = walk.run_module(command.module, file, command.line) else {
                    continue;
                };
                let text = walk.reached.get(&source).map_or("", String::as_str);
                for own in python_syntax::body(&python_syntax::statements(text), command.function) {
                    let named = own.strings.iter().map(Path::new);
                    drafts.extend(named.filter_map(|path| program(model, &source, own.line, path)));
                }
            }
        }
    }
    drafts
}

fn module(model: &Model<'_>, missing: &Missing) -> Option<Draft> {
    let Missing { file, line, module, home, package } = missing;
    let (name, place) = (show(module), model.advice.place());
    let (headline, help) = match package {
        Some(package) => (
            format!("the Python package {} lacks its module {name}", show(package)),
            format!("add {name} to {place}"),
        ),
        // pip or the system's packages bring what a wheel or an installed tree declares.
        None if !model.is(Profile::Movable)
            || model.tree.has(home.join("requirements.txt"))
            || model.policy.allows_from_host(&Soname::new(module)) =>
        {
            return None;
        }
        None => (
            format!("the Python module {name} is missing from the prefix"),
            format!("add it to {place}, or let the machine supply it with --allow-host {name}"),
        ),
    };
    Some(draft(file, *line, headline, "imports it", help))
}

/// The libraries that a file names in a version that the tree lacks, with none to fall back on.
fn libraries(model: &Model<'_>, file: &Path, words: &[(usize, &str)], loads: bool) -> Vec<Draft> {
    let named = words.iter().map(|&(line, word)| (line, Path::new(word)));
    let named: Vec<_> = named.filter(|(_, path)| is_named_like_a_library(path)).collect();
    let names = named.iter().map(|(_, path)| Soname::of_file(path));
    let present: BTreeSet<String> = names
        .filter(|name| model.providers().contains_key(name))
        .map(|name| name.stem().into())
        .collect();
    let judge = |&(line, path): &(usize, &Path)| {
        let (name, folder) = (Soname::of_file(path), paths::parent(path));
        let own = model.tree.library(name.stem()).filter(|_| !present.contains(name.stem()))?;
        let is_meant = match folder.file_name() {
            Some(last) => paths::parent(own.path).ends_with(last) && !is_of_host(path),
            None => loads,
        };
        let (link, real) = (own.path.with_file_name(name.as_path()), model.tree.by_soname(own));
        let headline = format!("{} is missing", show(&link));
        let help = format!("have the script open {}, or link it", show(real));
        (is_meant && model.lacks(&link)).then(|| {
            draft(file, line, headline, "names it", help).symptom_of(model.dead_link(&link))
        })
    };
    named.iter().filter_map(judge).collect()
}

/// `/lib/libx.so` may be joined to a variable, but `/usr/lib/libx.so` stands alone.
fn is_of_host(path: &Path) -> bool {
    ["/usr", "/opt"].iter().any(|top| path.starts_with(top))
}

/// `path` is from a folder that the script works out, so any folder of the tree will do.
fn program(model: &Model<'_>, file: &Path, line: usize, path: &Path) -> Option<Draft> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_-+.".contains(byte);
    let folder = paths::parent(path);
    if !PROGRAM_FOLDERS.contains(&paths::name(folder)) || !paths::bytes(path).iter().all(is_plain) {
        return None;
    }
    let folders = model.tree.entries().filter(|(own, _)| own.ends_with(folder));
    let places: Vec<PathBuf> = folders.map(|(own, _)| own.join(paths::name(path))).collect();
    let first = places.first().filter(|_| places.iter().all(|place| model.lacks(place)))?;
    let help = format!("add it to {}, or leave the command out", model.advice.place());
    Some(draft(file, line, format!("{} is missing", show(first)), "names it for a command", help))
}

fn draft(file: &Path, line: usize, headline: String, deed: &str, help: String) -> Draft {
    Finding::new(ID, Warning, file, headline.clone())
        .at_line(line)
        .about(file, format!("{deed} in line {line}"))
        .help(help)
        .caused_by(Cause::Own(headline))
}
