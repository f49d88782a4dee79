//! Links: flattened, absolute or missing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Action, Plan};
use crate::format::listing::Content;
use crate::inspect::verify::rules::linker_name;
use crate::inspect::verify::rules::soname_link::{by_soname, same_bytes};
use crate::inspect::verify::survey;
use crate::model::elf::Soname;
use crate::model::manifest::Manifest;
use crate::model::rocm::Necessity;
use crate::model::tree::{Node, Object, Text, Tree};
use crate::sys::{files, paths};

/// Links that an archive turned into text files, or into copies of their targets.
pub fn restore_flattened(plan: &mut Plan<'_>, manifest: Option<&Manifest>) {
    let tree = &plan.tree;
    let mut links: Vec<(&'static str, PathBuf, PathBuf)> = Vec::new();
    for (path, node) in tree.entries().filter(|(_, node)| node.is_file()) {
        let sibling = |target: &Path| paths::parent(path).join(target);
        let recorded =
            manifest.and_then(|manifest| manifest.entry(path)).map(|entry| &entry.content);
        match (node, recorded) {
            (_, Some(Content::Link { target })) => {
                let is_copy = || {
                    tree.resolve(&sibling(target))
                        .is_ok_and(|(real, _)| same_bytes(tree, path, &real))
                };
                let is_name = || {
                    files::read(&tree.disk(path), 4096)
                        .is_ok_and(|text| text.trim_ascii_end() == paths::bytes(target))
                };
                if is_name() || is_copy() {
                    links.push(("malformed", path.into(), target.clone()));
                }
            }
            (Node::Plain(Text::LinkTarget(target)), _)
                if sibling(target) != path && tree.has(sibling(target)) =>
            {
                links.push(("malformed", path.into(), target.clone()));
            }
            _ => {}
        }
    }
    for (rule, path, target) in links {
        if plan.may_change(rule, &path) {
            plan.push(rule, &path, Action::Link(target));
        }
    }
    for (copy, original) in copies(&plan.tree) {
        plan.link("soname-link", &copy, &original);
    }
}

/// Each copy of a library that stands beside the original, which has the longest name.
fn copies(tree: &Tree) -> Vec<(PathBuf, PathBuf)> {
    let needed = survey::needed_names(tree);
    let mut copies = Vec::new();
    for mut group in by_soname(tree, |name| needed.contains(name)).into_values() {
        group.sort_by_key(|library| std::cmp::Reverse(library.path.as_os_str().len()));
        for (index, copy) in group.iter().enumerate() {
            let is_original = |other: &&Object<'_>| {
                other.path.parent() == copy.path.parent() && same_bytes(tree, other.path, copy.path)
            };
            let original = group[..index].iter().find(is_original);
            let original =
                original.filter(|original| original.binary.identity != copy.binary.identity);
            copies.extend(original.map(|original| (copy.path.into(), original.path.into())));
        }
    }
    copies
}

pub fn make_relative(plan: &mut Plan<'_>) {
    // A link may lead through another that is absolute too, and is found only after that one.
    loop {
        let absolute = plan
            .tree
            .links()
            .filter(|(link, target)| target.is_absolute() && plan.may_change("symlink", link));
        let mendable = absolute
            .filter_map(|(link, target)| Some((link.to_owned(), plan.find_in_tree(target)?)));
        let links: Vec<_> = mendable.filter(|(link, target)| link != target).collect();
        if links.is_empty() {
            return;
        }
        links.iter().for_each(|(link, target)| plan.link("symlink", link, target));
    }
}

/// The SONAME, the name that `-l` looks for, and the name that ROCm opens.
pub fn add_library_names(plan: &mut Plan<'_>) {
    for (link, library) in missing_sonames(&plan.tree) {
        if plan.may_change("soname-link", &library) {
            plan.link("soname-link", &link, &library);
        }
    }
    let by_name = |library: &Object<'_>| {
        let named = paths::parent(library.path).join(library.name().as_path());
        if plan.tree.has(&named) { named } else { library.path.into() }
    };
    let mut links: Vec<_> = (linker_name::missing(&plan.tree).iter())
        .map(|(library, link)| ("linker-name", link.clone(), by_name(library)))
        .collect();

    let (providers, opens) = (plan.tree.providers(), survey::opens(&plan.tree));
    let wanted = opens.values().flatten().filter(|open| open.necessity != Necessity::Optional);
    let absent = wanted.filter(|open| !open.names.iter().any(|name| providers.contains_key(name)));
    let unversioned: BTreeSet<&Soname> =
        absent.flat_map(|open| &open.names).filter(|name| name.major().is_none()).collect();
    for name in unversioned {
        let library = plan.tree.libraries().find(|library| library.name().stem() == name.stem());
        links.extend(library.map(|library| {
            ("dlopen", library.path.with_file_name(name.as_path()), by_name(&library))
        }));
    }
    for (rule, link, library) in links {
        if !plan.tree.has(&link) {
            plan.link(rule, &link, &library);
        }
    }
}

/// Where one file of a folder alone has a SONAME, and that name is free or a wrong link.
fn missing_sonames(tree: &Tree) -> Vec<(PathBuf, PathBuf)> {
    let needed = survey::needed_names(tree);
    let mut missing = Vec::new();
    for (soname, group) in by_soname(tree, |name| needed.contains(name)) {
        for library in &group {
            let link = library.path.with_file_name(soname.as_path());
            let mut neighbours =
                group.iter().filter(|other| other.path.parent() == library.path.parent());
            let is_first_and_only =
                neighbours.next().is_some_and(|first| first.path == library.path)
                    && neighbours.all(|other| other.binary.identity == library.binary.identity);
            let is_right = tree.resolve(&link).is_ok_and(|(_, node)| {
                node.elf().is_some_and(|elf| elf.soname.as_ref() == Some(soname))
            });
            if is_first_and_only
                && !is_right
                && matches!(tree.node(&link), None | Some(Node::Link(_)))
            {
                missing.push((link, library.path.into()));
            }
        }
    }
    missing
}
