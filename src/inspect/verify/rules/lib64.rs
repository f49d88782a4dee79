use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::inspect::verify::package_files::{PackageFile, replace_folder};
use crate::inspect::verify::repair::package_paths::{NamedPaths, variable_of};
use crate::model::tree::{Node, Tree, misplaced_folder};

const ID: RuleId = RuleId::Lib64;
/// CMake's own names for a package's prefix, which one file sets for the others.
const PREFIX_VARIABLES: [&[u8]; 2] = [b"_IMPORT_PREFIX", b"PACKAGE_PREFIX_DIR"];

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "libraries or their package files under `lib64` or a multiarch folder instead of `lib`",
        why: "GNUInstallDirs picks `lib64` on some distributions, and only for the projects that \
              use it. The rest of the prefix looks in `lib`, misses the library, and takes the \
              host's. A `lib64` that is a link to `lib` passes.",
        fix: "configure with `-DCMAKE_INSTALL_LIBDIR=lib`. `stage fix` moves the files, updates \
              what refers to them, and leaves links at the old place.",
    },
    check,
};

/// Each misplaced library or package file, with the folder that is to blame.
fn misplaced(tree: &Tree) -> impl Iterator<Item = (&Path, PathBuf)> {
    tree.entries().filter_map(|(path, node)| {
        let (folder, lib) = misplaced_folder(path, tree.arch)?;
        let is_package_file = matches!(node, Node::Plain(_))
            && path.extension().is_some_and(|end| end == "pc" || end == "cmake" || end == "a");
        let is_lib_itself = || tree.resolve(&lib).is_ok_and(|(real, _)| real == folder);
        ((node.is_library() || is_package_file) && !is_lib_itself()).then_some((path, folder))
    })
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let mut all: Vec<_> = misplaced(model.tree).collect();
    // A library makes a better headline than a package file.
    all.sort_by_key(|(path, _)| !model.tree.node(path).is_some_and(Node::is_library));
    let draft = |(path, folder): (&Path, PathBuf)| {
        Finding::of_file(ID, Error, path, format!("is under {} instead of lib", show(&folder)))
            .help(Help::or_fix("configure with -DCMAKE_INSTALL_LIBDIR=lib"))
            .caused_by(Cause::Misplaced(folder))
            .latent()
    };
    all.into_iter().map(draft).collect()
}

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: move_into_lib };
pub const REPAIR_DEPTH: Repair =
    Repair { rule: ID, safety: Safety::Safe, plan: |plan| plan.rewrite(follow_depth) };
pub const REPAIR_NAMES: Repair =
    Repair { rule: ID, safety: Safety::Safe, plan: |plan| plan.rewrite(follow_names) };

fn move_into_lib(plan: &mut Plan<'_>) {
    let arch = plan.tree.arch;
    let folders: Vec<(PathBuf, PathBuf)> = if plan.is_component() {
        // A component's share of the folder may be only links, or bitcode.
        let real = plan.tree.entries().filter(|(_, node)| matches!(node, Node::Folder));
        real.filter_map(|(path, _)| misplaced_folder(path, arch)).collect()
    } else {
        misplaced(&plan.tree).filter_map(|(path, _)| misplaced_folder(path, arch)).collect()
    };
    let links: Vec<(PathBuf, PathBuf)> =
        plan.tree.links().map(|(link, target)| (link.into(), target.into())).collect();
    for (folder, lib) in BTreeSet::from_iter(folders) {
        let is_free = matches!(plan.tree.node(&lib), None | Some(Node::Folder));
        if is_free && plan.may_change(&folder) && move_folder(plan, &folder, &lib) {
            plan.moved.push((folder, lib));
        }
    }
    for (link, target) in links {
        retarget(plan, &link, &target);
    }
    // Nothing has been built against a component yet.
    if !plan.is_component() || plan.settings.keeps_old_paths {
        plan.moved.clone().iter().for_each(|(folder, lib)| leave_links(plan, folder, lib));
    }
}

/// Moves all of a folder, or nothing if `lib` has another file of the same name.
fn move_folder(plan: &mut Plan<'_>, folder: &Path, lib: &Path) -> bool {
    let tree = &plan.tree;
    let (mut moves, mut removals) = (Vec::new(), vec![folder.to_owned()]);
    for (from, node) in tree.below(folder) {
        let to = lib.join(from.strip_prefix(folder).unwrap_or(from));
        let real = |path| tree.resolve(path).ok().map(|(real, _)| real);
        let is_same =
            || real(from).zip(real(&to)).is_some_and(|(a, b)| a == b || tree.same_bytes(&a, &b));
        match (node, tree.node(&to)) {
            _ if !plan.may_change(from) => return false,
            (Node::Folder, None) if tree.below(from).next().is_none() => {
                moves.push((from.to_owned(), to))
            }
            (Node::Folder, None | Some(Node::Folder)) => removals.push(from.into()),
            (Node::Folder, _) => return false,
            (_, None) => moves.push((from.to_owned(), to)),
            // The link in `lib` was only a way to this file.
            (_, Some(Node::Link(_))) if node.is_file() && real(&to).as_deref() == Some(from) => {
                moves.push((from.to_owned(), to))
            }
            (Node::Link(a), Some(Node::Link(b))) if a == b => removals.push(from.into()),
            _ if is_same() => removals.push(from.into()),
            _ => return false,
        }
    }
    for (from, to) in moves {
        plan.push(&to, Action::MoveFrom(from));
    }
    for path in removals.iter().rev() {
        plan.push(path, Action::Remove);
    }
    true
}

/// Keeps a link pointing at the same thing, when either end has moved.
fn retarget(plan: &mut Plan<'_>, old_link: &Path, target: &Path) {
    let Some(old_end) = paths::confine(&paths::parent(old_link).join(target)) else { return };
    let (link, end) = (plan.after_moves(old_link), plan.after_moves(&old_end));
    let is_that_link = plan.before_moves(&link) == old_link
        && matches!(plan.tree.node(&link), Some(Node::Link(_)));
    if is_that_link && paths::confine(&paths::parent(&link).join(target)).as_ref() != Some(&end) {
        plan.push(&link, Action::Link(paths::relative(paths::parent(&link), &end)));
    }
}

/// Programs may name the old folder, in a RUNPATH or in a path that is compiled in.
fn leave_links(plan: &mut Plan<'_>, folder: &Path, lib: &Path) {
    if folder.parent() == lib.parent() {
        return plan.link(folder, lib);
    }
    // Through one link for a whole multiarch folder, CMake would find packages one level too deep.
    let old_paths = plan.changes.iter().map(|change| match &change.action {
        Action::MoveFrom(from) => from,
        _ => &change.path,
    });
    let names: BTreeSet<PathBuf> = old_paths
        .filter_map(|path| Some(path.strip_prefix(folder).ok()?.iter().next()?.into()))
        .collect();
    for name in names.iter().filter(|name| !matches!(paths::name(name), "cmake" | "pkgconfig")) {
        if plan.tree.has(lib.join(name)) {
            plan.link(&folder.join(name), &lib.join(name));
        }
    }
}

/// `${prefix}/lib64` becomes `${prefix}/lib`. An absolute `/usr/lib64` is the host's, and stays.
fn follow_names(plan: &Plan<'_>, file: &PackageFile) -> Option<Vec<u8>> {
    plan.moved.first()?;
    let variables = NamedPaths::of(file, &plan.tree.root.join(&file.path)).variables;
    // `${CUDA_ROOT}/lib64` is not the tree's. Where one is left that is, a link keeps it working.
    let is_trees = |lead: &[u8]| {
        let start = memchr::memmem::rfind(lead, b"${");
        start.and_then(|at| variable_of(&lead[at..])).is_some_and(|(name, _)| {
            PREFIX_VARIABLES.contains(&name)
                || variables.get(name).is_some_and(|value| value.starts_with(&plan.tree.root))
        })
    };
    let is_relative = |lead: &[u8], rest: &[u8]| {
        let has_link = !plan.is_component()
            && !rest.starts_with(b"/cmake")
            && !rest.starts_with(b"/pkgconfig");
        (lead.ends_with(b"}") || lead.ends_with(b"..")) && (!has_link || is_trees(lead))
    };
    let follow = |text: Vec<u8>, (from, to): &(PathBuf, PathBuf)| {
        let below = from.strip_prefix(paths::parent(to)).unwrap_or(from);
        replace_folder(&text, &[b"/", paths::bytes(below)].concat(), b"/lib", is_relative)
    };
    // A file that has moved must still find its prefix, whatever is excepted in it.
    let may_change = plan.before_moves(&file.path) != file.path
        || !plan.settings.policy.has_exception(RuleId::PathLeak, &file.path);
    may_change.then(|| plan.moved.iter().fold(file.bytes.clone(), follow))
}

/// A file that moves out of a multiarch folder is one step nearer to its prefix.
fn follow_depth(plan: &Plan<'_>, file: &PackageFile) -> Option<Vec<u8>> {
    let old_depth = paths::parent(&plan.before_moves(&file.path)).iter().count();
    let has_risen = old_depth > paths::parent(&file.path).iter().count();
    has_risen.then(|| climb_one_less(&file.bytes, old_depth - file.prefix().iter().count()))
}

/// Packages climb with a chain of `..`, or with one `get_filename_component` line for each step.
fn climb_one_less(text: &[u8], depth: usize) -> Vec<u8> {
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    // A chain that starts at the file itself, and not at its folder, has one step more.
    let mut file_variables = vec!["${CMAKE_CURRENT_LIST_FILE}".to_owned()];
    for line in &lines {
        if let Some([name, value, "REALPATH" | "ABSOLUTE"]) = filename_command(line)
            && file_variables.iter().any(|known| known == value)
        {
            file_variables.push(format!("${{{name}}}"));
        }
    }
    let is_step = |line: &[u8]| matches!(filename_command(line), Some([name, value, "PATH" | "DIRECTORY"]) if value == format!("${{{name}}}"));
    let runs = lines.chunk_by(|a, b| a == b);
    let kept = runs.flat_map(|run| &run[usize::from(run.len() == depth && is_step(run[0]))..]);
    let text: Vec<u8> = kept.copied().flatten().copied().collect();

    let shorten = |text: &[u8], steps: usize, follows: &dyn Fn(&[u8]) -> bool| {
        let chain = "/..".repeat(steps.max(1)).into_bytes();
        replace_folder(text, &chain, &chain[3..], |lead, rest| {
            follows(lead) && !rest.starts_with(b"/..")
        })
    };
    let text = shorten(&text, depth, &|lead| lead.ends_with(b"}"));
    shorten(&text, depth + 1, &|lead| {
        file_variables.iter().any(|own| lead.ends_with(own.as_bytes()))
    })
}

/// The three arguments of a line that calls `get_filename_component`.
fn filename_command(line: &[u8]) -> Option<[&str; 3]> {
    let call = str::from_utf8(line).ok()?.trim().strip_prefix("get_filename_component")?;
    let arguments = call.trim_start().strip_prefix('(')?.trim_end_matches(')').split_whitespace();
    arguments.map(|word| word.trim_matches('"')).collect::<Vec<_>>().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_climb_to_the_prefix_loses_one_step() {
        let step = "get_filename_component(P \"${P}\" PATH)\n";
        let from = |start: &str, steps: usize| {
            format!(
                "get_filename_component(D \"${{CMAKE_CURRENT_LIST_{start}}}\" REALPATH)\nset(P ${{D}}{}/)\n",
                "/..".repeat(steps)
            )
        };
        for (before, after) in [
            (step.repeat(4), step.repeat(3)),
            (step.repeat(2), step.repeat(2)),
            (from("DIR", 4), from("DIR", 3)),
            (from("FILE", 5), from("FILE", 4)),
            (from("DIR", 5), from("DIR", 5)),
            (from("DIR", 1), from("DIR", 1)),
        ] {
            assert_eq!(String::from_utf8(climb_one_less(before.as_bytes(), 4)).unwrap(), after);
        }
    }
}
