//! The list of an existing tree's files, edited in memory to make room for built ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::format::listing::{Content, Entry};
use crate::model::elf::Soname;
use crate::model::tree::is_named_like_a_library;
use crate::sys::follow::{self, follow};
use crate::sys::paths;

#[derive(Clone)]
pub struct Listing(BTreeMap<PathBuf, Entry>);

/// What a file has in common with its other versions, whatever they are called.
#[derive(PartialEq, Eq, Hash)]
enum Family {
    /// `libx` for `libx.so`, `libx.so.2` and `libx.so.2.8`, in any folder.
    Library(String),
    /// CMake reads every file of a package's folder, so old and new ones cannot mix.
    CmakePackage(PathBuf),
}

impl Family {
    fn of(path: &Path) -> Option<Self> {
        if is_named_like_a_library(path) {
            return Some(Self::Library(Soname::of_file(path).stem().into()));
        }
        let is_package = |folder: &&Path| paths::parent(folder).ends_with("lib/cmake");
        let folder = path.ancestors().skip(1).find(is_package)?;
        Some(Self::CmakePackage(folder.file_name()?.into()))
    }
}

impl Listing {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self(entries.into_iter().map(|entry| (entry.path.clone(), entry)).collect())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    /// Removes the files and links that `is_gone` takes, and the folders that this leaves empty.
    pub fn remove(&mut self, is_gone: impl Fn(&Entry) -> bool) {
        let parents: HashSet<&Path> = self.0.keys().map(|path| paths::parent(path)).collect();
        let leaves = self.0.values().filter(|entry| !parents.contains(entry.path.as_path()));
        let kept: HashSet<PathBuf> = (leaves.filter(|entry| !is_gone(entry)))
            .flat_map(|entry| entry.path.ancestors().map(Path::to_owned))
            .collect();
        self.0.retain(|path, _| kept.contains(path));
    }

    /// Removes every version of these files.
    pub fn remove_versions_of<'a>(&mut self, files: impl Iterator<Item = &'a Path>) {
        let families: HashSet<Family> = files.filter_map(Family::of).collect();
        self.remove(|old| Family::of(&old.path).is_some_and(|family| families.contains(&family)));
    }

    /// Removes all that `new` replaces, so that the two lists can be merged.
    pub fn make_room_for(&mut self, new: &[&Entry]) {
        let is_folder = |entry: &&&Entry| entry.content == Content::Folder;
        let (folders, files): (Vec<&Entry>, Vec<&Entry>) =
            new.iter().partition(|one| is_folder(one));
        let files: HashSet<&Path> = files.iter().map(|entry| entry.path.as_path()).collect();
        for folder in folders {
            self.turn_into_folder(&folder.path, &files);
        }
        self.remove_versions_of(files.iter().copied());
        self.remove(|old| old.path.ancestors().any(|path| files.contains(path)));
    }

    /// AMD's `amdgcn` is a link into clang's own folder, and clang looks there first. So what the
    /// link led to stays within reach, and its files that have a new version lead to that.
    fn turn_into_folder(&mut self, path: &Path, new_files: &HashSet<&Path>) {
        if self.0.get(path).is_none_or(|old| old.content == Content::Folder) {
            return;
        }
        let real = self.real_folder(path);
        self.0.entry(path.into()).and_modify(|old| old.content = Content::Folder);
        let Some(real) = real else { return };
        for old in self.0.values_mut() {
            let Ok(rest) = old.path.strip_prefix(&real) else { continue };
            let new = path.join(rest);
            if old.content != Content::Folder && new_files.contains(new.as_path()) {
                old.content = link(&old.path, &new);
            }
        }
        self.link_missing(&real, path);
    }

    /// Makes all that is in the folder `from` appear in `to` as well, where `to` has no such name.
    pub fn link_missing(&mut self, from: &Path, to: &Path) {
        let Some(from) = self.real_folder(from) else { return };
        let below = self.0.range(from.clone()..).take_while(|(path, _)| path.starts_with(&from));
        let children = below.filter(|(path, _)| path.parent() == Some(&from));
        for child in children.map(|(_, entry)| entry.clone()).collect::<Vec<_>>() {
            let path = to.join(child.path.file_name().unwrap_or_default());
            match self.0.get(&path).map(|entry| &entry.content) {
                None => {
                    let content = link(&path, &child.path);
                    self.0.insert(path.clone(), Entry { path, content, ..child });
                }
                Some(Content::Folder) if child.content == Content::Folder => {
                    self.link_missing(&child.path, &path);
                }
                Some(_) => {}
            }
        }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.resolve(path).is_some()
    }

    fn resolve(&self, path: &Path) -> Option<(PathBuf, Content)> {
        let step = |entry: &Entry| match entry.content.clone() {
            Content::Folder => follow::Entry::Folder,
            Content::Link { target } => follow::Entry::Link(target),
            leaf => follow::Entry::Leaf(leaf),
        };
        let (real, leaf) = follow(Path::new(""), path, |path| self.0.get(path).map(step)).ok()?;
        Some((real, leaf.unwrap_or(Content::Folder)))
    }

    fn real_folder(&self, path: &Path) -> Option<PathBuf> {
        let (real, content) = self.resolve(path)?;
        (content == Content::Folder && real.file_name().is_some()).then_some(real)
    }
}

fn link(at: &Path, to: &Path) -> Content {
    Content::Link { target: paths::relative(paths::parent(at), to) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::digest::Digest;
    use crate::format::listing::Mode;

    /// Each word is a file, or `LINK>TARGET`.
    fn listing(words: &str) -> Listing {
        let entry = |path: &Path, content| Entry::new(path, content);
        let mut all = Vec::new();
        for word in words.split_whitespace() {
            let (path, content) = match word.split_once('>') {
                Some((path, target)) => (path, Content::Link { target: target.into() }),
                None => {
                    (word, Content::File { sha256: Digest::of(""), size: 0, mode: Mode::Plain })
                }
            };
            let folders = Path::new(path).ancestors().skip(1).filter(|up| up.file_name().is_some());
            all.extend(folders.map(|folder| entry(folder, Content::Folder)));
            all.push(entry(Path::new(path), content));
        }
        Listing::new(all)
    }

    fn words(listing: &Listing) -> String {
        let word = |entry: &Entry| match &entry.content {
            Content::Folder => None,
            Content::File { .. } => Some(entry.path.display().to_string()),
            Content::Link { target } => {
                Some(format!("{}>{}", entry.path.display(), target.display()))
            }
        };
        listing.entries().filter_map(word).collect::<Vec<_>>().join(" ")
    }

    fn left_by(old: &str, new: &str) -> String {
        let mut old = listing(old);
        old.make_room_for(&listing(new).entries().collect::<Vec<_>>());
        words(&old)
    }

    #[test]
    fn every_version_of_a_library_and_all_of_its_cmake_package_go() {
        let old = "lib/libx.so.2 lib/libx.so.2.8 lib/asan/libx.so lib/libxy.so.1 \
                   lib/cmake/x/x-targets-debug.cmake lib/cmake/y/y.cmake include/x.h include/y.h";
        let new = "lib/libx.so.3 lib/cmake/x/x-config.cmake include/x.h";
        assert_eq!(left_by(old, new), "include/y.h lib/cmake/y/y.cmake lib/libxy.so.1");
    }

    #[test]
    fn files_behind_a_replaced_folder_link_lead_to_the_new_ones() {
        assert_eq!(
            left_by("amdgcn>c/amdgcn c/amdgcn/bc/a.bc c/amdgcn/bc/b.bc", "amdgcn/bc/a.bc"),
            "amdgcn/bc/b.bc>../../c/amdgcn/bc/b.bc c/amdgcn/bc/a.bc>../../../amdgcn/bc/a.bc c/amdgcn/bc/b.bc"
        );
    }

    #[test]
    fn what_is_left_never_clashes_with_the_new_files() {
        let mut random = fastrand::Rng::with_seed(1);
        let tree = |random: &mut fastrand::Rng| {
            let mut path = |depth| {
                (0..depth).map(|_| ["a", "b", "c"][random.usize(..3)]).collect::<Vec<_>>().join("/")
            };
            let mut chosen: Vec<String> = Vec::new();
            let mut text = String::new();
            for index in 0..8 {
                let (own, target) = (path(1 + index % 3), path(1));
                if !chosen.iter().any(|other| other.starts_with(&own) || own.starts_with(other)) {
                    text += &if index % 2 == 0 {
                        format!("{own}>{target} ")
                    } else {
                        format!("{own} ")
                    };
                    chosen.push(own);
                }
            }
            listing(&text)
        };
        for _ in 0..500 {
            let (mut old, new) = (tree(&mut random), tree(&mut random));
            old.make_room_for(&new.entries().collect::<Vec<_>>());
            for entry in new.entries() {
                let left = old.0.get(&entry.path).map(|old| &old.content);
                let is_shared_folder =
                    entry.content == Content::Folder && left == Some(&Content::Folder);
                assert!(
                    left.is_none() || is_shared_folder,
                    "{} in {}",
                    entry.path.display(),
                    words(&old)
                );
            }
        }
    }
}
