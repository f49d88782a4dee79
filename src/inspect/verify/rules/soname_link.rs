use std::collections::BTreeMap;
use std::path::Path;

use super::prelude::*;
use crate::format::digest::Digest;
use crate::model::elf::Soname;
use crate::model::tree::{Node, Object, Tree, is_public_folder};
use crate::sys::follow::Dead;

const NAME: &str = RuleId::SonameLink.name();

pub const RULE: Rule = Rule {
    id: RuleId::SonameLink,
    topic: Topic {
        name: NAME,
        finds: "a library that cannot be reached by its SONAME in its own folder, or whose SONAME \
                leads to a different library",
        why: "Programs ask for a library by its SONAME, not by its file name. Without that name \
              the search goes on, to the host. Several files that share a SONAME are a warning: \
              each is loaded as a library of its own, with its own state. Hard links are one \
              file, and plugins, which are opened by path, are exempt.",
        fix: "`stage fix` makes the link, and turns copies in one folder back into links.",
    },
    check,
};

/// The libraries that are asked for by SONAME, as plugins are not, grouped by it.
pub fn by_soname<'a>(
    tree: &'a Tree,
    is_needed: impl Fn(&Soname) -> bool,
) -> BTreeMap<&'a Soname, Vec<Object<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for library in tree.libraries() {
        let Some(soname) = library
            .elf
            .soname
            .as_ref()
            .filter(|name| name.as_path().file_name() == Some(name.as_path().as_os_str()))
        else {
            continue;
        };
        let file_name = Soname::of_file(library.path);
        let is_ordinary = file_name.as_bytes().starts_with(b"lib")
            && (is_public_folder(paths::parent(library.path))
                || file_name.as_bytes().starts_with(soname.as_bytes()));
        if is_ordinary || is_needed(soname) {
            groups.entry(soname).or_default().push(library);
        }
    }
    groups
}

pub fn same_bytes(tree: &Tree, a: &Path, b: &Path) -> bool {
    let (a, b) = (tree.disk(a), tree.disk(b));
    matches!((a.metadata(), b.metadata()), (Ok(a), Ok(b)) if a.len() == b.len())
        && matches!((Digest::of_file(&a), Digest::of_file(&b)), (Ok(a), Ok(b)) if a == b)
}

fn check(model: &Model<'_>) -> Vec<Draft> {
    let tree = model.tree;
    let mut drafts = Vec::new();
    for (soname, libraries) in by_soname(tree, |name| model.needed().contains(name)) {
        let (reachable, rest): (Vec<&Object>, Vec<_>) = libraries.iter().partition(|library| {
            let found = tree.resolve(&paths::parent(library.path).join(soname.as_path()));
            matches!(found, Ok((_, Node::Binary(binary))) if binary.identity == library.binary.identity)
        });
        let mut sharing = reachable.clone();
        for library in rest {
            match reachable.iter().any(|other| same_bytes(tree, other.path, library.path)) {
                true => sharing.push(library),
                false => drafts.push(unreachable(tree, library.path, soname)),
            }
        }
        sharing.retain(|library| {
            !library.path.iter().any(|part| part == "glibc-hwcaps" || part == "stubs")
        });
        let is_other = |library: &&&Object| library.binary.identity != sharing[0].binary.identity;
        let others: Vec<_> = sharing.iter().filter(is_other).collect();
        if !others.is_empty() {
            drafts.extend([&sharing[0]].into_iter().chain(others).map(|library| {
                Finding::new(
                    NAME,
                    Warning,
                    library.path,
                    format!("several files share the SONAME {soname}"),
                )
                .detail(format!("{} is one", show(library.path)))
                .help("keep one file and link to it; `stage fix` does so for copies in one folder")
                .caused_by(Cause::Own(soname.to_string()))
            }));
        }
    }
    drafts
}

fn unreachable(tree: &Tree, library: &Path, soname: &Soname) -> Draft {
    let link = paths::parent(library).join(soname.as_path());
    let words = paths::quote_all([Soname::of_file(library).as_path(), &link]);
    let finding = Finding::new(
        NAME,
        Error,
        library,
        format!("{} cannot be reached by its SONAME {soname}", show(library)),
    );
    let (detail, flags, explained_by) = match tree.resolve(&link) {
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
    (finding.detail(format!("{} {detail}", show(&link))))
        .help(format!("run `stage fix`, or in the prefix: ln {flags} {words}"))
        .caused_by(Cause::NoSonameLink(library.into()))
        .symptom_of(explained_by)
        .effect(format!("{} is the library of that SONAME", show(library)))
}
