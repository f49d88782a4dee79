//! The repairs that both `build` and `fix` make.
//!
//! Each pass changes the tree in memory and notes the change, so a dry run is exact and writes nothing.

mod apply;
mod layout;
mod links;
mod package_text;
mod search_lists;

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Serialize;

use crate::format::listing::{Content, Mode};
use crate::model::elf::{SearchList, Soname};
use crate::model::manifest::{Manifest, Policy};
use crate::model::tree::{Node, Tree};
use crate::sys::files;
use crate::sys::paths::{self, show};
pub use apply::{Patchelf, apply, apply_recorded, fix};

#[derive(Default)]
pub struct Settings {
    /// Write DT_RPATH, which wins over `LD_LIBRARY_PATH`.
    pub rpath: bool,
    /// What is excepted there is left alone.
    pub policy: Policy,
    /// Absolute folders that stood for the tree's root when it was built.
    pub old_roots: Vec<PathBuf>,
    /// Other build-time folders, and what to call them in package files.
    pub renamed: Vec<(PathBuf, PathBuf)>,
    /// For one component of a prefix: the folders of other components' libraries, if not `lib`.
    pub others: Option<HashMap<Soname, PathBuf>>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    /// The rule that it satisfies.
    pub rule: &'static str,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    MoveFrom(PathBuf),
    Remove,
    Link(PathBuf),
    Rewrite(Vec<u8>),
    SearchList { old: SearchList, new: SearchList, as_rpath: bool },
    ClearExecutableStack,
    MakeExecutable,
}

impl Change {
    pub fn describe(&self) -> String {
        match &self.action {
            Action::MoveFrom(from) => format!("move from {}", show(from)),
            Action::Remove => "remove".into(),
            Action::Link(target) => format!("link to {}", show(target)),
            Action::Rewrite(_) => "make its paths relative".into(),
            Action::SearchList { old, new, as_rpath } => {
                format!("set {} to {new}, from {old}", if *as_rpath { "RPATH" } else { "RUNPATH" })
            }
            Action::ClearExecutableStack => "ask for no executable stack".into(),
            Action::MakeExecutable => "restore the execute bit".into(),
        }
    }
}

impl Serialize for Change {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let path = self.path.to_string_lossy();
        serde_json::json!({ "rule": self.rule, "path": path, "change": self.describe() })
            .serialize(to)
    }
}

struct Plan<'a> {
    tree: Tree,
    settings: &'a Settings,
    changes: Vec<Change>,
    /// Folders whose contents have moved, and where to.
    moved: Vec<(PathBuf, PathBuf)>,
}

/// The changes that `tree` needs, in the order to make them.
pub fn plan(tree: Tree, settings: &Settings, manifest: Option<&Manifest>) -> Vec<Change> {
    let mut plan = Plan { tree, settings, changes: Vec::new(), moved: Vec::new() };
    plan.remove_leftovers();
    plan.restore_execute_bits(manifest);
    links::restore_flattened(&mut plan, manifest);
    links::make_relative(&mut plan);
    layout::move_into_lib(&mut plan);
    links::add_library_names(&mut plan);
    search_lists::mend(&mut plan);
    plan.clear_executable_stacks();
    package_text::make_relative(&mut plan);
    plan.changes
}

impl Plan<'_> {
    fn may_change(&self, rule: &str, path: &Path) -> bool {
        !self.settings.policy.excepts(rule, path)
    }

    fn push(&mut self, rule: &'static str, path: &Path, action: Action) {
        match &action {
            Action::MoveFrom(from) => self.tree.rename(from, path),
            Action::Remove => _ = self.tree.unset(path),
            Action::Link(target) => self.tree.set(path, Node::Link(target.clone())),
            _ => {}
        }
        self.changes.push(Change { path: path.into(), rule, action });
    }

    fn link(&mut self, rule: &'static str, link: &Path, to: &Path) {
        if self.may_change(rule, link) {
            self.push(rule, link, Action::Link(paths::relative(paths::parent(link), to)));
        }
    }

    /// Where a path of the original tree is now.
    fn after_moves(&self, path: &Path) -> PathBuf {
        let moved =
            self.moved.iter().find_map(|(from, to)| Some((to, path.strip_prefix(from).ok()?)));
        moved.map_or(path.into(), |(to, rest)| to.components().chain(rest.components()).collect())
    }

    /// Where an entry was before it moved.
    fn before_moves(&self, path: &Path) -> PathBuf {
        let disk = self.tree.disk(path);
        disk.strip_prefix(&self.tree.root).unwrap_or(path).into()
    }

    /// The part of an absolute path that follows a folder known to be the tree's root.
    fn below_old_root<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.settings
            .old_roots
            .iter()
            .chain([&self.tree.root])
            .find_map(|root| path.strip_prefix(root).ok())
    }

    /// What an absolute path meant in the tree: by a known root, or by its longest tail that exists.
    fn find_in_tree(&self, absolute: &Path) -> Option<PathBuf> {
        if let Some(rest) = self.below_old_root(absolute) {
            return paths::confine(rest).map(|path| self.after_moves(&path));
        }
        let parts: Vec<_> = absolute.iter().collect();
        let tails = (1..parts.len())
            .filter_map(|start| paths::confine(&parts[start..].iter().collect::<PathBuf>()));
        tails
            .map(|tail| self.after_moves(&tail))
            .find(|tail| tail.file_name().is_some() && self.tree.has(tail))
    }

    /// Files that a killed `fix` had begun to write.
    fn remove_leftovers(&mut self) {
        let all = self.tree.entries().map(|(path, _)| path);
        let leftovers: Vec<PathBuf> = all
            .filter(|path| paths::name(path).starts_with(files::UNFINISHED))
            .map(Into::into)
            .collect();
        leftovers.iter().for_each(|path| self.push("manifest", path, Action::Remove));
    }

    fn restore_execute_bits(&mut self, manifest: Option<&Manifest>) {
        for entry in manifest.iter().flat_map(|manifest| &manifest.files) {
            if matches!(entry.content, Content::File { mode: Mode::Executable, .. })
                && self.tree.node(&entry.path).is_some_and(Node::is_file)
                && !files::is_executable(&self.tree.disk(&entry.path))
            {
                self.push("manifest", &entry.path, Action::MakeExecutable);
            }
        }
    }

    fn clear_executable_stacks(&mut self) {
        let asking = self
            .tree
            .libraries()
            .filter(|library| library.elf.asks_for_executable_stack(self.tree.arch));
        let paths: Vec<PathBuf> = asking.map(|library| library.path.into()).collect();
        for path in paths {
            let can_say =
                || crate::model::elf::edit::can_clear_executable_stack(&self.tree.disk(&path));
            if self.may_change("exec-stack", &path) && can_say() {
                self.push("exec-stack", &path, Action::ClearExecutableStack);
            }
        }
    }
}
