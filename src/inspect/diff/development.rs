//! Files that are gone, and that projects outside the tree ask for by name when they build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::change::{Change, Impact, Kind};
use super::owners::Owners;
use super::side::Side;
use crate::format::prose::some_of;
use crate::model::tree::{Node, Text, Tree, is_header};
use crate::sys::paths::{self, show};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Role {
    Header,
    CMake,
    PkgConfig,
    Linked,
}

impl Role {
    fn of(tree: &Tree, path: &Path) -> Option<Self> {
        let of_file = |path: &Path, node: &Node| match path.extension().and_then(|own| own.to_str())
        {
            _ if !node.is_file() => None,
            Some("cmake") => (!is_of_one_configuration(tree, path)).then_some(Self::CMake),
            Some("pc") => Some(Self::PkgConfig),
            Some("a" | "bc") => Some(Self::Linked),
            _ if matches!(node, Node::Plain(Text::LinkerScript)) => Some(Self::Linked),
            _ => is_header(path).then_some(Self::Header),
        };
        match (tree.node(path)?, tree.resolve(path).ok()?) {
            (Node::Link(_), (real, Node::Folder)) => {
                tree.below(&real).find_map(|(path, node)| of_file(path, node))
            }
            (_, (_, node)) => of_file(path, &node),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Header => "headers",
            Self::CMake => "CMake files",
            Self::PkgConfig => "pkg-config files",
            Self::Linked => "files to link",
        }
    }

    /// What stays the same while a build still finds the file. A compiler knows its own version's
    /// folder, and all but headers are searched for in several folders.
    fn identity(self, path: &Path) -> (Self, PathBuf) {
        let Some((above, name)) = below_include(path).filter(|_| self == Self::Header) else {
            return (self, paths::name(path).into());
        };
        let above = above.to_string_lossy().replace(|c: char| c.is_ascii_digit() || c == '.', "");
        (self, Path::new(&above).join(name))
    }
}

/// `x-targets-release.cmake`, which `x-targets.cmake` finds by a glob.
fn is_of_one_configuration(tree: &Tree, path: &Path) -> bool {
    paths::name(path).rsplit_once('-').is_some_and(|(export, end)| {
        !["config.cmake", "version.cmake"].contains(&end)
            && tree.has(path.with_file_name(format!("{export}.cmake")))
    })
}

/// The `include` folder around a path, and the path from there.
fn below_include(path: &Path) -> Option<(&Path, &Path)> {
    let folder = path.ancestors().skip(1).find(|folder| folder.ends_with("include"))?;
    Some((folder, path.strip_prefix(folder).ok()?))
}

/// One change for each folder. A file that one of `known` has a label for gets no second.
pub fn compare(
    sides: [&Side; 2],
    changed: &[&Path],
    owners: &Owners<'_>,
    known: &[Change],
) -> Vec<Change> {
    let [old, new] = sides.map(|side| &side.tree);
    let only_in = |tree: &Tree, other: &Tree| -> Vec<(Role, &Path)> {
        let own = changed.iter().filter(|path| !other.has(path));
        own.filter_map(|path| Some((Role::of(tree, path)?, *path))).collect()
    };
    let arrived: HashSet<_> =
        only_in(new, old).into_iter().map(|(role, path)| role.identity(path)).collect();
    let told: HashSet<&Path> =
        known.iter().filter(|one| one.impact != Impact::Note).map(|one| &*one.path).collect();

    let mut groups: BTreeMap<_, Vec<&Path>> = BTreeMap::new();
    for (role, path) in only_in(old, new) {
        if !told.contains(path) && !arrived.contains(&role.identity(path)) {
            // A project's headers are one group, however deep they lie.
            let folder = below_include(path).map_or(paths::parent(path).into(), |(top, name)| {
                PathBuf::from_iter(top.iter().chain(paths::parent(name).iter().take(1)))
            });
            groups.entry((role, folder, owners.of(0, path))).or_default().push(path);
        }
    }
    let change = |((role, _, _), gone): ((Role, _, _), Vec<&Path>)| {
        let names = some_of(gone.iter().map(show), 3);
        let message = format!("builds can no longer find these {}: {names}", role.name());
        Change::new(Impact::Risky, Kind::Removed, gone[0], message)
            .between(gone.iter().map(show), [])
    };
    groups.into_iter().map(change).collect()
}
