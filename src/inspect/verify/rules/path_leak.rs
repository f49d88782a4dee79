use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::inspect::verify::package_files::{
    self, Kind, Mention, PackageFile, is_system_path, replace_folder,
};
use crate::inspect::verify::repair::package_paths::{Scope, Scopes};
use crate::model::manifest::INSTALL_PREFIX;
use crate::model::tree::Object;
use crate::model::{elf, rocm};
use crate::store::Store;
use crate::sys::files;

const ID: RuleId = RuleId::PathLeak;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "an absolute folder, other than the system's own, in a `.pc` file, a linker script or an exported \
                CMake target; a path of the build machine or of the host's ROCm in a script or other \
                CMake text is a warning",
        why: "Whoever builds against the tree is sent to the folder where it was first installed, \
              or to the host's ROCm. Comments are ignored. A search hint is only a warning, since \
              it is used only when the tree lacks something; HIP's stock config has three. Scripts \
              and clang's `.cfg` files are searched for an interpreter outside the system's folders, \
              the tree's own path, the store, a conda placeholder, and other paths that end in a \
              file of the tree. A program whose ld.so is outside those folders is an error.",
        fix: "write paths from `${pcfiledir}` or `${_IMPORT_PREFIX}`. `stage fix` does so where \
              the path leads into the tree.",
    },
    check,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leak {
    Binding,
    Placeholder,
    BuildFolder,
    OwnFolder,
    HostRocm,
    Interpreter,
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let store = Store::locate(model.options.store.as_deref()).ok().map(|store| store.root);
    let mut drafts = Vec::new();
    for file in model.package_files() {
        let mut reported = Vec::new();
        for mention in file.mentions().iter().filter(|mention| !is_system_path(mention.path)) {
            let leak = classify(model, file, mention, store.as_deref());
            if let Some(leak) = leak.filter(|leak| !reported.contains(leak)) {
                reported.push(leak);
                drafts.push(draft(model, file, mention, leak));
            }
        }
    }
    drafts.extend(model.tree.objects().filter_map(|object| private_loader(model, object)));
    drafts
}

/// One that the host lacks is for the rule `unresolved`. An image or a sysroot may bring its own.
fn private_loader(model: &Model<'_>, object: Object<'_>) -> Option<Draft> {
    let (host, loader) = (model.host, object.elf.interpreter.as_ref()?.as_path());
    let is_private = object.elf.kind == elf::Kind::Program
        && !is_system_path(loader)
        && loader != host.glibc.interpreter;
    (is_private && !model.is(Profile::System) && host.real(loader).is_some()).then(|| {
        let claim = format!("starts through an ld.so that other machines lack, {}", show(loader));
        let usual = show(&host.glibc.interpreter);
        Finding::of_file(
            ID,
            if host.is_live() { Error } else { Warning },
            object.path,
            claim.clone(),
        )
        .help(format!("link it with -Wl,--dynamic-linker={usual}"))
        .caused_by(Cause::Own(claim))
        .latent()
    })
}

fn classify(
    model: &Model<'_>,
    file: &PackageFile,
    mention: &Mention<'_>,
    store: Option<&Path>,
) -> Option<Leak> {
    let (tree, path) = (model.tree, mention.path);
    let is_script = file.kind == Kind::Script;
    // Python's modules often keep the line from when they were written, and are never started.
    let is_module = || {
        file.path.extension().is_some_and(|end| end == "py")
            && !files::is_executable(&tree.disk(&file.path))
    };
    let ends_in_own_file = || {
        !path.starts_with("/usr/local")
            && package_files::tails(path).any(|tail| is_own_file(tree, &tail))
    };
    Some(match () {
        () if mention.is_binding => Leak::Binding,
        () if package_files::is_placeholder(path) => Leak::Placeholder,
        () if path.starts_with(&tree.root) && tree.root.parent().is_some() => Leak::OwnFolder,
        () if path.starts_with(INSTALL_PREFIX)
            || store.is_some_and(|store| path.starts_with(store)) =>
        {
            Leak::BuildFolder
        }
        () if paths::bytes(path).starts_with(b"/opt/") && rocm::is_under_opt(path) => {
            Leak::HostRocm
        }
        () if is_script
            && mention.line == 1
            && mention.lead.trim_ascii() == b"#!"
            && !is_module() =>
        {
            Leak::Interpreter
        }
        () if is_script && ends_in_own_file() => Leak::BuildFolder,
        () => return None,
    })
}

/// A folder and a file name together are unlikely to match by chance.
fn is_own_file(tree: &crate::model::tree::Tree, tail: &Path) -> bool {
    tail.iter().nth(1).is_some() && tree.resolve(tail).is_ok_and(|(_, node)| node.is_file())
}

fn draft(model: &Model<'_>, file: &PackageFile, mention: &Mention<'_>, leak: Leak) -> Draft {
    const FROM_OWN_PLACE: &str = "work the path out from the file's own place";
    const BY_NAME: &str = "start it with #!/usr/bin/env and the interpreter's name";
    let (what, help) = match leak {
        Leak::Binding if file.kind == Kind::LinkerScript => {
            ("the absolute path", "name the file without its folder".into())
        }
        Leak::Binding => ("the absolute path", Help::or_fix("make it relative to the file")),
        Leak::Placeholder => ("conda's placeholder,", FROM_OWN_PLACE.into()),
        Leak::BuildFolder => ("a path of the build machine,", FROM_OWN_PLACE.into()),
        Leak::OwnFolder => ("the tree's present place,", FROM_OWN_PLACE.into()),
        Leak::HostRocm => (
            "the host's ROCm,",
            "remove the fallback, or add an exception if the tree never needs it".into(),
        ),
        Leak::Interpreter => ("an interpreter that other machines lack,", BY_NAME.into()),
    };
    let help = if mention.lead.trim_ascii() == b"#!" { BY_NAME.into() } else { help };
    // Nothing is built against a wheel's package files when it is imported.
    let severity = if leak == Leak::Binding && !model.is(Profile::Wheel) { Error } else { Warning };
    let claim = format!("names {what} {}", show(mention.path));
    let headline = format!("{}:{} {claim}", show(&file.path), mention.line);
    let finding = Finding::new(ID, severity, &file.path, headline).help(help);
    finding.at_line(mention.line).caused_by(Cause::Own(claim)).latent()
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::Safe, plan: repair };

fn repair(plan: &mut Plan<'_>) {
    plan.rewrite(|plan, file| make_relative(plan, file, &|scope| own_folder(plan, file, scope)));
    let is_unfinished = |file: &&PackageFile| {
        file.kind == Kind::CMake
            && make_relative(plan, file, &|scope| (scope != Scope::File).then_some(""))
                .is_some_and(|text| text != file.bytes)
    };
    let files = plan.package_files().iter().filter(|_| plan.settings.is_users_tree);
    let unfinished: Vec<PathBuf> =
        files.filter(is_unfinished).map(|own| own.path.clone()).collect();
    for path in unfinished {
        let reason = "in a function, macro, bracket argument or deferred call, CMake does not know the file's folder";
        plan.withhold(&path, Action::Rewrite(Vec::new()), reason);
    }
}

/// The variable that gives a file's folder there.
fn own_folder(plan: &Plan<'_>, file: &PackageFile, scope: Scope) -> Option<&'static str> {
    match scope {
        _ if file.kind == Kind::PkgConfig => Some("${pcfiledir}"),
        Scope::File => Some("${CMAKE_CURRENT_LIST_DIR}"),
        // It needs CMake 3.17, so it may not replace a path that works.
        Scope::Function if !plan.settings.is_users_tree => {
            Some("${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
        }
        _ => None,
    }
}

fn make_relative(
    plan: &Plan<'_>,
    file: &PackageFile,
    own_folder: &dyn Fn(Scope) -> Option<&'static str>,
) -> Option<Vec<u8>> {
    // A file that has moved must still find its prefix, whatever is excepted in it.
    let has_moved = plan.before_moves(&file.path) != file.path;
    if !has_moved && !plan.may_change(&file.path) {
        return None;
    }
    let (folder, prefix) = (paths::parent(&file.path), file.prefix());
    let may_call_system = plan.is_component() || has_moved;

    let way_to = |here: &str, target: &Path| {
        [here.as_bytes(), b"/", paths::bytes(&paths::relative(folder, target))].concat()
    };
    let replace = |file: PackageFile, (root, with, scope): (&PathBuf, Vec<u8>, Option<Scope>)| {
        if memchr::memmem::find(&file.bytes, paths::bytes(root)).is_none() {
            return file;
        }
        let scopes = Scopes::of(&file);
        let text = replace_folder(&file.bytes, paths::bytes(root), &with, |lead, _| {
            package_files::may_precede_path(lead)
                && scope.is_none_or(|own| scopes.at(lead.len()) == own)
        });
        PackageFile::new(file.path, file.kind, text)
    };
    // A known root is replaced as plain text, which needs no guess at where a path ends.
    let roots = plan.settings.old_roots.iter().chain([&plan.tree.root]).flat_map(|root| {
        let in_scope = move |own| Some((root, way_to(own_folder(own)?, Path::new("")), Some(own)));
        [Scope::File, Scope::Function, Scope::Elsewhere].into_iter().filter_map(in_scope)
    });
    let renamed =
        plan.settings.renamed.iter().map(|(from, to)| (from, paths::bytes(to).to_vec(), None));
    let copy = PackageFile::new(file.path.clone(), file.kind, file.bytes.clone());
    let file = roots.chain(renamed).fold(copy, replace);

    let mentions = file.mentions();
    let is_prefix = |mention: &&Mention<'_>| {
        let lead: Vec<u8> =
            mention.lead.iter().copied().filter(|byte| !b" \t\"".contains(byte)).collect();
        let is_stated = lead == b"prefix="
            || (lead == b"set(_IMPORT_PREFIX" && mention.lead.starts_with(b"set"));
        is_stated && (may_call_system || !is_system_path(mention.path))
    };
    // With no stated prefix, a path that ends in a file of the tree shows where the tree was.
    let implied = |mention: &Mention<'_>| {
        let is_file = |tail: &PathBuf| is_own_file(&plan.tree, &plan.after_moves(tail));
        let tail = package_files::tails(mention.path)
            .find(is_file)
            .filter(|_| !is_system_path(mention.path))?;
        let steps = tail.strip_prefix(prefix).ok()?.iter().count();
        mention.path.ancestors().nth(steps).map(Path::to_owned)
    };
    let stated = mentions.iter().find(is_prefix).map(|mention| mention.path.to_owned());
    let is_used = |mention: &&Mention<'_>| mention.is_binding || file.kind == Kind::PkgConfig;
    let implied = mentions.iter().filter(is_used).filter_map(implied).collect::<Vec<_>>();
    let (mut text, scopes) = (file.bytes.clone(), Scopes::of(&file));
    for mention in mentions.iter().rev().filter(is_used) {
        let below = |root: &PathBuf| {
            let rest = paths::confine(mention.path.strip_prefix(root).ok()?)?;
            Some(plan.after_moves(&prefix.iter().chain(&rest).collect::<PathBuf>()))
        };
        let in_stated = stated.as_ref().and_then(below);
        let target = match is_system_path(mention.path) {
            true => in_stated.filter(|path| plan.tree.has(path)),
            false => in_stated
                .or_else(|| plan.below_known_root(mention.path))
                .or_else(|| implied.iter().filter_map(below).find(|path| plan.tree.has(path))),
        };
        if let Some((target, here)) = target.zip(own_folder(scopes.at(mention.range.start))) {
            let (base, rest) = target
                .strip_prefix(prefix)
                .map_or((target.as_path(), Path::new("")), |rest| (prefix, rest));
            let mut with = way_to(here, base);
            with.extend(rest.iter().flat_map(|part| [b"/", part.as_encoded_bytes()].concat()));
            text.splice(mention.range.clone(), with);
        }
    }
    Some(text)
}
