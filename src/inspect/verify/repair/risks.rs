//! Changes that might break what no load shows: a path that a file works out from its own place,
//! one that a package file names, data at the end of a program, or a library's second instance.

use std::path::{Path, PathBuf};

use super::package_paths::NamedPaths;
use super::{Action, Change, Plan};
use crate::inspect::verify::package_files::{self, PackageFile};
use crate::model::elf::{Image, Kind, Soname};
use crate::model::host::Host;
use crate::model::tree::{Node, Object, Text, Tree};
use crate::report::RuleId;
use crate::sys::files;
use crate::sys::paths::{self, show};

/// The functions that tell code where a library is.
const LOCATING: [&str; 4] = ["dladdr", "dladdr1", "dlinfo", "dl_iterate_phdr"];
const LOCATING_TEXTS: [&str; 2] = ["/proc/self/", "$ORIGIN"];

/// `tree` is as it was before the plan.
pub fn risks<'p>(host: &Host, tree: &Tree, plan: &'p Plan<'_>) -> Vec<(&'p Change, String)> {
    let links: Vec<(&Path, PathBuf)> =
        tree.links().filter_map(|(link, _)| Some((link, tree.resolve(link).ok()?.0))).collect();
    let risk = |change: &Change| match &change.action {
        Action::MoveFrom(from) if from.iter().count() != change.path.iter().count() => {
            finds_own_place(tree, from).or_else(|| loses_path(host, tree, plan, change, &links))
        }
        Action::Rewrite(_) => loses_path(host, tree, plan, change, &links),
        Action::SearchList { .. } | Action::ClearExecutableStack => {
            let image = Image::open(&plan.tree.disk(&change.path)).ok()?;
            let reason = "it has appended data, which it may find or check by the file's bytes";
            image.has_appended_data().ok()?.then(|| reason.into())
        }
        // Flattened links share a stem. A copy under another name was made on purpose.
        Action::Link(target) if change.rule == RuleId::SonameLink => {
            let is_copy = tree.node(&plan.before_moves(&change.path))?.is_library();
            (is_copy && Soname::of_file(target).stem() != Soname::of_file(&change.path).stem())
                .then(|| format!("a program may load {} as a second instance", show(target)))
        }
        _ => None,
    };
    plan.changes.iter().filter_map(|change| Some((change, risk(change)?))).collect()
}

/// For a file that moves to another depth, from where `..` leads elsewhere.
fn finds_own_place(tree: &Tree, path: &Path) -> Option<String> {
    let by_call = |object: Object<'_>| {
        let imports = object.binary.symbols().ok()?.imports(object.elf);
        let mut names = imports.map(|import| import.name);
        names.find_map(|name| LOCATING.into_iter().find(|known| known.as_bytes() == name))
    };
    let (user, means) = match tree.node(path)? {
        Node::Plain(Text::Script) => {
            (path, files::contains(&tree.disk(path), b"..").unwrap_or(true).then_some("`..`")?)
        }
        Node::Unreadable(_) => return Some(format!("{} cannot be read", show(path))),
        Node::Binary(binary) => {
            let object = Object { path, binary, elf: binary.elf.as_ref().ok()? };
            let image = Image::open(&tree.disk(path)).ok()?;
            let own = by_call(object)
                .or_else(|| LOCATING_TEXTS.into_iter().find(|text| image.contains(text)))
                .or((object.elf.kind == Kind::Program).then_some("its own name"));
            let name = object.name();
            let mut users = tree.objects().filter(|user| user.elf.links(&name));
            own.map(|means| (path, means))
                .or_else(|| users.find_map(|user| Some((user.path, by_call(user)?))))?
        }
        _ => return None,
    };
    Some(format!("{} may find files from the place of {}, by {means}", show(user), show(path)))
}

/// Reads a package file by each of its names, as it is and as it would be.
fn loses_path(
    host: &Host,
    tree: &Tree,
    plan: &Plan<'_>,
    change: &Change,
    links: &[(&Path, PathBuf)],
) -> Option<String> {
    let new = plan.package_file(&change.path)?;
    let path = plan.before_moves(&change.path);
    let bytes = files::read(&tree.disk(&path), 16 * files::MEGABYTE).ok()?;
    let old = PackageFile::new(path.clone(), package_files::kind_by_name(&path)?, bytes);
    let through = |(link, real): &(&Path, PathBuf)| {
        Some(link.iter().chain(path.strip_prefix(real).ok()?).collect::<PathBuf>())
    };
    let real = |tree: &Tree, path: &Path| {
        tree.resolve(path.strip_prefix(&tree.root).ok()?).ok().map(|(real, _)| real)
    };
    let exists = |tree: &Tree, path: &Path| match path.starts_with(&tree.root) {
        true => real(tree, path).is_some(),
        false => host.real(path).is_some(),
    };
    // A path of the tree must lead to the same entry. One of the host may give way to the tree's.
    let lost = |was: &[PathBuf], is: &[PathBuf]| {
        let dead = |tree, all: &[PathBuf]| all.iter().filter(|path| !exists(tree, path)).count();
        let is_lost = |path: &&PathBuf| match real(tree, path) {
            _ if is.contains(path) && exists(&plan.tree, path) => false,
            Some(entry) => {
                let moved = real(&plan.tree, &tree.root.join(plan.after_moves(&entry)));
                !is.iter().any(|own| real(&plan.tree, own) == moved)
            }
            None => exists(tree, path) && dead(&plan.tree, is) > dead(tree, was),
        };
        was.iter().find(is_lost).cloned()
    };
    [path.clone()].into_iter().chain(links.iter().filter_map(through)).find_map(|name| {
        let was = NamedPaths::of(&old, &tree.root.join(&name));
        let is = NamedPaths::of(new, &tree.root.join(plan.after_moves(&name)));
        let in_lines = was.lines.iter().zip(&is.lines).find_map(|(was, is)| lost(was, is));
        let mut variables = was.variables.iter();
        let gone = in_lines.or_else(|| {
            variables.find_map(|(name, value)| {
                lost(std::slice::from_ref(value), std::slice::from_ref(is.variables.get(name)?))
            })
        })?;
        let gone = gone
            .strip_prefix(&tree.root)
            .map_or(gone.clone(), |own| paths::relative("".as_ref(), own));
        Some(format!("{} would no longer lead to {}", show(name), show(gone)))
    })
}
