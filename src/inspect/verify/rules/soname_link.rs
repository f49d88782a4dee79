use std::path::{Path, PathBuf};

use super::prelude::*;
use crate::inspect::verify::survey;
use crate::model::elf::Soname;
use crate::model::tree::{Node, Object, Tree, is_named_like_a_library, is_public_folder};
use crate::sys::follow::Dead;
use crate::sys::grouped;

const ID: RuleId = RuleId::SonameLink;

pub const RULE: Rule = Rule {
    topic: Topic {
        id: TopicId::Rule(ID),
        finds: "a library that cannot be reached by its SONAME in its own folder, or whose SONAME \
                leads to a different library",
        why: "Programs ask for a library by its SONAME, not by its file name. Without that name \
              the search goes on, to the host. Several files that share a SONAME are a warning: \
              each is loaded as a library of its own, with its own state. Hard links are one \
              file. Plugins, which are opened by path, are exempt, and so is a library that was \
              renamed to something like `libx.so.bak` and is not missed. A link whose name has \
              another major than the library that it leads to is a warning too.",
        fix: "`stage fix` makes the link, and turns copies in one folder back into links.",
    },
    check,
};

/// The libraries that are asked for by SONAME, as plugins are not, grouped by it.
fn by_soname<'a>(
    tree: &'a Tree,
    is_needed: impl Fn(&Soname) -> bool,
) -> Vec<(&'a Soname, Vec<Object<'a>>)> {
    let mut named = Vec::new();
    for library in tree.libraries() {
        let is_file_name =
            |name: &&Soname| name.as_path().file_name() == Some(name.as_path().as_os_str());
        let Some(soname) = library.elf.soname.as_ref().filter(is_file_name) else { continue };
        let file_name = Soname::of_file(library.path);
        let is_ordinary = file_name.as_bytes().starts_with(b"lib")
            && (is_public_folder(paths::parent(library.path))
                || file_name.as_bytes().starts_with(soname.as_bytes()));
        if is_ordinary || is_needed(soname) {
            named.push((soname, library));
        }
    }
    Vec::from_iter(grouped(named))
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let mut drafts = Vec::new();
    for (soname, libraries) in by_soname(tree, |name| model.needed().contains(name)) {
        let (reachable, rest): (Vec<&Object>, Vec<_>) = libraries.iter().partition(|library| {
            let found = model.resolve(&paths::parent(library.path).join(soname.as_path()));
            matches!(found, Ok((_, Node::Binary(binary))) if binary.identity == library.binary.identity)
        });
        let mut sharing = reachable.clone();
        // A file such as `libx.so.bak` matters only if its SONAME is needed and nothing else has it.
        let is_sought = reachable.is_empty() && model.needed().contains(soname);
        for library in rest.into_iter().filter(|own| is_sought || is_named_like_a_library(own.path))
        {
            match reachable.iter().any(|other| tree.same_bytes(other.path, library.path)) {
                true => sharing.push(library),
                // A wheel has no links, and nothing outside it asks for its libraries.
                false if model.is(Profile::Wheel) && !model.needed().contains(soname) => {}
                false => drafts.push(unreachable(model, library.path, soname)),
            }
        }
        sharing.retain(|library| {
            !library.path.iter().any(|part| part == "glibc-hwcaps" || part == "stubs")
        });
        let is_other = |library: &&&Object| library.binary.identity != sharing[0].binary.identity;
        let others: Vec<_> = sharing.iter().filter(is_other).collect();
        if !others.is_empty() && model.is(Profile::Movable) {
            let headline = format!("several files share the SONAME {soname}");
            drafts.extend([&sharing[0]].into_iter().chain(others).map(|library| {
                Finding::new(ID, Warning, library.path, &headline)
                    .about(library.path, "has it")
                    .help(Help::or_fix("keep one file and link to it"))
                    .caused_by(Cause::Own(soname.to_string()))
                    .latent()
            }));
        }
    }
    drafts.extend(tree.links().filter_map(|(link, _)| other_major(model, link)));
    drafts
}

/// The cause that this rule reports, if the absent `path` is the SONAME of a library beside it.
pub fn lost(model: &Model<'_>, path: &Path) -> Option<Cause> {
    let (folder, name) = (paths::parent(path), Some(Soname::of_file(path)));
    if model.tree.node(path).is_some() || !paths::name(path).contains(".so") {
        return None;
    }
    let mut beside = model.tree.below(folder).filter(|(own, _)| paths::parent(own) == folder);
    let (library, _) = beside.find(|(own, node)| {
        is_named_like_a_library(own) && node.elf().is_some_and(|elf| elf.soname == name)
    })?;
    Some(Cause::NoSonameLink(library.into()))
}

/// `libx.so.6 -> libx.so.7` gives programs a library with another ABI than they were built for.
fn other_major(model: &Model<'_>, link: &Path) -> Option<Draft> {
    let name = Soname::of_file(link);
    let major = name.major().filter(|_| is_named_like_a_library(link))?;
    let (real, node) = model.resolve(link).ok()?;
    let soname = node.elf()?.soname.as_ref()?;
    // Some projects number the file and its links by their release, and the SONAME by their ABI.
    let is_files_own = Soname::of_file(&real).major() == Some(major);
    (soname.stem() == name.stem() && soname.major()? != major && !is_files_own).then(|| {
        Finding::of_file(ID, Warning, link, format!("leads to a library whose SONAME is {soname}"))
            .detail(format!("programs that ask for {name} were built for another ABI"))
            .help(format!("install the real {name}, or rebuild its users and remove the link"))
            .into()
    })
}

fn unreachable(model: &Model<'_>, library: &Path, soname: &Soname) -> Draft {
    let tree = model.tree;
    let link = paths::parent(library).join(soname.as_path());
    let words = paths::quote_all([Soname::of_file(library).as_path(), &link]);
    let finding =
        Finding::of_file(ID, Error, library, format!("cannot be reached by its SONAME {soname}"));
    let (detail, flags, explained_by) = match model.resolve(&link) {
        Ok((other, node)) if node.is_library() => {
            (format!("leads to a different library, {}", show(other)), "-sf", None)
        }
        Ok((other, _)) => ("is not a library".into(), "-sf", Some(Cause::Malformed(other))),
        Err(_) if tree.node(&link).is_none() => ("does not exist".into(), "-s", None),
        Err(Dead::Missing(missing)) => ("dangles".into(), "-sf", Some(Cause::DeadLink(missing))),
        Err(_) => {
            ("leads nowhere in the prefix".into(), "-sf", Some(Cause::DeadLink(link.clone())))
        }
    };
    let numbers = |path: &Path| -> Vec<u64> {
        paths::name(path).split('.').filter_map(|part| part.parse().ok()).collect()
    };
    let is_superseded = model.resolve(&link).is_ok_and(|(other, node)| {
        node.elf().is_some_and(|elf| elf.soname.as_ref() == Some(soname))
            && numbers(&other) > numbers(library)
    });
    let help = match model.is(Profile::Movable)
        && is_in_use(library, model.needed().contains(soname))
    {
        _ if is_superseded => {
            format!("remove this older version; in the prefix: rm {}", paths::quote(library)).into()
        }
        true => Help::fix_or(format!("in the prefix: ln {flags} {words}")),
        false => {
            format!("remove it if nothing uses it, or in the prefix: ln {flags} {words}").into()
        }
    };
    (finding.about(&link, detail))
        .help(help)
        .caused_by(Cause::NoSonameLink(library.into()))
        .latent()
        .symptom_of(explained_by)
        .effect(format!("{} is the library of that SONAME", show(library)))
}

/// A file such as `libx.so.1.bak`, or one in a private folder that nothing needs, was put aside.
fn is_in_use(library: &Path, is_needed: bool) -> bool {
    is_named_like_a_library(library) && (is_needed || is_public_folder(paths::parent(library)))
}

pub const REPAIR_COPIES: Repair = Repair {
    rule: ID,
    safety: Safety::NeedsTrial,
    plan: |plan| copies(&plan.tree).iter().for_each(|(copy, original)| plan.link(copy, original)),
};

pub const REPAIR: Repair = Repair { rule: ID, safety: Safety::NeedsTrial, plan: add_links };

fn add_links(plan: &mut Plan<'_>) {
    for (link, library) in missing_sonames(&plan.tree, plan.is_component()) {
        if plan.may_change(&library) {
            plan.link(&link, &library);
        }
    }
}

/// Each copy of a library that stands beside the original, which has the longest name.
fn copies(tree: &Tree) -> Vec<(PathBuf, PathBuf)> {
    let needed = survey::needed_names(tree);
    let mut copies = Vec::new();
    for (_, mut group) in by_soname(tree, |name| needed.contains(name)) {
        group.retain(|library| is_named_like_a_library(library.path));
        group.sort_by_key(|library| std::cmp::Reverse(library.path.as_os_str().len()));
        for (index, copy) in group.iter().enumerate() {
            let is_original = |other: &&Object<'_>| {
                other.path.parent() == copy.path.parent() && tree.same_bytes(other.path, copy.path)
            };
            let original = group[..index].iter().find(is_original);
            let original =
                original.filter(|original| original.binary.identity != copy.binary.identity);
            copies.extend(original.map(|original| (copy.path.into(), original.path.into())));
        }
    }
    copies
}

/// Where one file of a folder alone has a SONAME, and that name is free or a wrong link.
fn missing_sonames(tree: &Tree, is_component: bool) -> Vec<(PathBuf, PathBuf)> {
    let needed = survey::needed_names(tree);
    let mut missing = Vec::new();
    for (soname, mut group) in by_soname(tree, |name| needed.contains(name)) {
        // The users of a component's libraries are in other components.
        group.retain(|library| is_in_use(library.path, is_component || needed.contains(soname)));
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
