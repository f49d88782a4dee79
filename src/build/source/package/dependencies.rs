//! Which files of a package's dependencies the tree needs.
//!
//! From the packages that the recipe names, this follows what programs and libraries load, where
//! links lead, and what CMake packages name. The rest of each dependency is left out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::pinned::Pinned;
use super::unpack::is_licence;
use super::unpacked::Unpacked;
use crate::build::prefix;
use crate::format::listing::OriginKind;
use crate::format::pattern::Pattern;
use crate::inspect::verify::package_files::{self, Kind, PackageFile};
use crate::model::elf::{Arch, Soname};
use crate::model::host::glibc;
use crate::model::manifest::Policy;
use crate::model::rocm::{self, Necessity};
use crate::model::tree::{Node, Object, Tree, is_public_folder};
use crate::sys::paths::{self, show};
use crate::sys::{Result, files};

/// `all` is `pinned`, unpacked. Thins out the dependencies, and drops those of which nothing is left.
pub fn keep_needed(
    pinned: &[Pinned<'_>],
    all: Vec<Unpacked>,
    exclude: &[Pattern],
    policy: &Policy,
) -> Result<Vec<Unpacked>> {
    if pinned.iter().all(|package| !package.is_dependency) {
        return Ok(all);
    }
    let trees =
        all.iter().map(|one| Tree::scan(&one.root, Arch::NATIVE)).collect::<Result<Vec<_>>>()?;
    let mut needed = NeededFiles::new(&trees, &all, exclude, policy);
    for package in (0..all.len()).filter(|index| !pinned[*index].is_dependency) {
        needed.keep_package(package, "the recipe");
    }
    needed.follow_all()?;
    // The first package is one of the recipe's own, and nothing is removed from it.
    let is_link = |path: &Path| matches!(trees[0].node(path), Some(Node::Link(_)));
    for folder in needed.empty_folders.iter().filter(|folder| !folder.ancestors().any(is_link)) {
        fs_err::create_dir_all(all[0].root.join(folder))?;
    }
    for ((package, unpacked), kept) in pinned.iter().zip(&all).zip(&needed.kept) {
        if kept.is_empty() {
            tracing::debug!("{}: nothing needs a file of it", package.name);
        } else if package.is_dependency {
            prefix::retain(&unpacked.root, |path| kept.contains(path))?;
        }
    }
    let is_needed = |index: usize| !pinned[index].is_dependency || !needed.kept[index].is_empty();
    let stays: Vec<bool> = (0..all.len()).map(is_needed).collect();
    Ok(all.into_iter().zip(stays).filter_map(|(one, stays)| stays.then_some(one)).collect())
}

/// A package's position, and a path in it.
type PackagePath<'a> = (usize, &'a Path);

/// Where a path leads.
struct Resolved<'a> {
    real: PathBuf,
    node: Node,
    /// Those on the way there.
    links: Vec<PackagePath<'a>>,
}

struct NeededFiles<'a> {
    trees: &'a [Tree],
    unpacked: &'a [Unpacked],
    policy: &'a Policy,
    /// All packages as one tree. Each path belongs to the first that has it.
    merged: BTreeMap<&'a Path, (usize, &'a Node)>,
    by_file_name: HashMap<String, Vec<PackagePath<'a>>>,
    kept: Vec<BTreeSet<&'a Path>>,
    empty_folders: BTreeSet<PathBuf>,
    /// Kept, with what they need not yet looked at.
    waiting: Vec<PackagePath<'a>>,
}

impl<'a> NeededFiles<'a> {
    fn new(
        trees: &'a [Tree],
        unpacked: &'a [Unpacked],
        exclude: &[Pattern],
        policy: &'a Policy,
    ) -> Self {
        let (mut merged, mut by_file_name) = (BTreeMap::new(), HashMap::<_, Vec<_>>::default());
        for (package, tree) in trees.iter().enumerate() {
            for (path, node) in tree.entries().filter(|(path, _)| !Pattern::any(exclude, path)) {
                if merged.entry(path).or_insert((package, node)).0 == package {
                    let name = paths::name(path).to_ascii_lowercase();
                    by_file_name.entry(name).or_default().push((package, path));
                }
            }
        }
        let kept = vec![BTreeSet::new(); trees.len()];
        Self {
            trees,
            unpacked,
            policy,
            merged,
            by_file_name,
            kept,
            empty_folders: BTreeSet::new(),
            waiting: Vec::new(),
        }
    }

    fn keep(&mut self, (package, path): PackagePath<'a>, user: &str) {
        let is_first = self.kept[package].is_empty();
        if self.kept[package].insert(path) {
            self.waiting.push((package, path));
        }
        if is_first {
            let name = &self.unpacked[package].origin.name;
            tracing::debug!("{name}: kept, since {user} needs {}", show(path));
            // Debian may make a package's whole `share/doc/NAME` a link to another's.
            let is_linked_docs = |path: &Path, node: &Node| {
                matches!(node, Node::Link(_)) && paths::parent(path) == Path::new("share/doc")
            };
            self.keep_where(package, user, |path, node| {
                is_licence(path) || is_linked_docs(path, node)
            });
        }
    }

    fn keep_where(&mut self, package: usize, user: &str, wanted: impl Fn(&Path, &Node) -> bool) {
        for (path, node) in self.trees[package].entries() {
            let is_own = self.merged.get(path).is_some_and(|(owner, _)| *owner == package);
            if is_own && !matches!(node, Node::Folder) && wanted(path, node) {
                self.keep((package, path), user);
            }
        }
    }

    fn keep_package(&mut self, package: usize, user: &str) {
        self.keep_where(package, user, |_, _| true);
    }

    fn resolve(&self, path: &Path) -> Option<Resolved<'a>> {
        let links = RefCell::new(Vec::new());
        let node_at = |step: &Path| {
            let (path, (package, node)) = self.merged.get_key_value(step)?;
            links.borrow_mut().extend(matches!(node, Node::Link(_)).then_some((*package, *path)));
            Some((*node).clone())
        };
        let (real, node) = Node::follow(Path::new(""), path, node_at).ok()?;
        Some(Resolved { real, node, links: links.into_inner() })
    }

    /// Keeps what makes `path` exist. A folder of one package comes with its files. One that many
    /// share, such as `include`, does not.
    fn keep_path(&mut self, path: &Path, user: &str) -> bool {
        let Some(Resolved { real, node, links: mut places }) = self.resolve(path) else {
            return false;
        };
        let from = self
            .merged
            .range::<Path, _>((std::ops::Bound::Included(&*real), std::ops::Bound::Unbounded));
        let below = from.take_while(|(path, _)| path.starts_with(&real));
        let below: Vec<PackagePath<'a>> =
            below.map(|(path, (package, _))| (*package, *path)).collect();
        let is_kept = |(package, path): &PackagePath<'_>| self.kept[*package].contains(path);
        let is_shared = below.iter().any(|(package, _)| *package != below[0].0);
        match node {
            Node::Folder if below.iter().any(is_kept) => {}
            Node::Folder if is_shared => _ = self.empty_folders.insert(real),
            _ => places.extend(below),
        }
        places.into_iter().for_each(|place| self.keep(place, user));
        true
    }

    fn follow_all(&mut self) -> Result<()> {
        while let Some((package, path)) = self.waiting.pop() {
            let user = show(path);
            match self.merged[path].1 {
                Node::Link(_) => _ = self.keep_path(path, &user),
                Node::Binary(binary) => {
                    let Ok(elf) = &binary.elf else { continue };
                    let opens = rocm::opens(Object { path, binary, elf }).into_iter();
                    let opens = opens.filter(|open| open.necessity != Necessity::Optional);
                    let links = elf.needs.iter().map(|need| vec![need.name.clone()]);
                    for alternatives in links.chain(opens.map(|open| open.names)) {
                        alternatives.iter().any(|name| self.keep_library(name, &user));
                    }
                }
                Node::Plain(_) if package_files::kind_by_name(path) == Some(Kind::CMake) => {
                    let bytes =
                        files::read(&self.trees[package].disk(path), 256 * files::MEGABYTE)?;
                    self.keep_named_by(&PackageFile::new(path.into(), Kind::CMake, bytes), &user);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn keep_library(&mut self, name: &Soname, user: &str) -> bool {
        let candidates = self.by_file_name.get(&name.to_string().to_ascii_lowercase());
        let is_it = |(_, path): &PackagePath<'_>| {
            Soname::of_file(path) == *name
                && self.resolve(path).is_some_and(|found| found.node.is_library())
        };
        let best = candidates.into_iter().flatten().copied().filter(is_it).min_by_key(
            |(package, path)| {
                (!self.kept[*package].contains(path), !is_public_folder(paths::parent(path)))
            },
        );
        let Some((package, path)) = best else { return false };
        // conda builds against its own libstdc++, which is newer than most hosts'.
        let is_conda = self.unpacked[package].origin.kind == OriginKind::Conda;
        let comes_from_host = match is_conda && self.policy.allow_host.is_none() {
            true => glibc::includes(name),
            false => self.policy.allows_from_host(name),
        };
        comes_from_host || self.keep_path(path, user)
    }

    /// The files of its imported targets, and the whole of each package that it finds.
    fn keep_named_by(&mut self, file: &PackageFile, user: &str) {
        if paths::name(&file.path).starts_with("Find") {
            return;
        }
        for (_, path) in file.imported_paths() {
            // A package works its prefix out in many ways, always as a folder above its own.
            file.path.ancestors().skip(1).any(|base| self.keep_path(&base.join(path), user));
        }
        for name in found_packages(&file.live) {
            let configs = [format!("{name}config.cmake"), format!("{name}-config.cmake")];
            let first =
                configs.iter().filter_map(|config| self.by_file_name.get(config)?.first()).min();
            if let Some(&(package, _)) = first {
                self.keep_package(package, user);
            }
        }
    }
}

/// The first argument of each `find_package` and `find_dependency`, in lower case.
pub fn found_packages(live: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(live).to_ascii_lowercase();
    let calls =
        ["find_package", "find_dependency"].into_iter().flat_map(|call| text.split(call).skip(1));
    let arguments = calls.filter_map(|rest| rest.trim_start().strip_prefix('('));
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-_+.".contains(c);
    let names = arguments.filter_map(|rest| {
        rest.trim_start().trim_start_matches('"').split(|c| !is_of_name(c)).next()
    });
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_names_its_package_however_it_is_written() {
        let text = "find_dependency(amd_comgr HINTS ${ROCM_PATH})\nFIND_PACKAGE (\n  \"hsa-runtime64\" 1.2)
            find_package(${name})\n# find_package(commented)\nfind_package_handle_standard_args(X)";
        let file = PackageFile::new("x-config.cmake".into(), Kind::CMake, text.into());
        assert_eq!(Vec::from_iter(found_packages(&file.live)), ["amd_comgr", "hsa-runtime64"]);
    }
}
