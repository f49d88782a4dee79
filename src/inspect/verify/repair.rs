//! What a rule's repair works on: a tree in memory, and the list of changes made to it.
//!
//! Nothing here writes to the disk, so a dry run is exact. `trial.rs` makes the plan, takes out each
//! change that one of these speaks against, and plans again until none does:
//!
//! | File | Speaks against a change after which |
//! |---|---|
//! | `loads.rs` | a load ends worse in the model of ld.so |
//! | `dropped_entries.rs` | a load might fail on another machine, or in a setuid program |
//! | `risks.rs` | a path that code or a package file works out might lead elsewhere |
//! | `losses.rs` | a file has lost an attribute, its owner or a hard link |
//!
//! Only the first applies to a build, whose files are stage's own and must become movable.
//! `advice.rs` takes "run `stage fix`" out of the findings for which the plan has nothing.

pub mod advice;
mod dropped_entries;
mod loads;
mod losses;
pub mod package_paths;
mod risks;
pub mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::options::Profile;
use super::package_files::{self, PackageFile};
use crate::format::listing::Content;
use crate::model::elf::{SearchList, Soname};
use crate::model::manifest::{Manifest, Policy};
use crate::model::rocm;
use crate::model::tree::{Node, Tree, is_named_like_a_library};
use crate::report::RuleId;
use crate::sys::paths::{self, show};

/// A wheel cannot hold a link, and its folders are the names of its modules.
const FOR_WHEELS: [RuleId; 3] = [RuleId::Runpath, RuleId::ExecStack, RuleId::PathLeak];

pub struct Repair {
    pub rule: RuleId,
    pub safety: Safety,
    pub plan: fn(&mut Plan<'_>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    /// It cannot change which files a process loads.
    Safe,
    /// It can, so each change is tried on the loader model and withheld if it does harm.
    NeedsTrial,
}

#[derive(Default)]
pub struct Settings {
    /// The tree is in use as it is, unlike one that a build is making.
    pub is_users_tree: bool,
    pub profile: Profile,
    /// Write DT_RPATH, which wins over `LD_LIBRARY_PATH`.
    pub rpath: bool,
    /// What is excepted there is left alone.
    pub policy: Policy,
    /// Empty means every rule.
    pub select: Vec<RuleId>,
    pub ignore: Vec<RuleId>,
    /// Absolute folders that stood for the tree's root when it was built.
    pub old_roots: Vec<PathBuf>,
    /// Other build-time folders, and what to call them in package files.
    pub renamed: Vec<(PathBuf, PathBuf)>,
    /// For one component of a prefix: the folders of other components' libraries, if not `lib`.
    pub others: Option<HashMap<Soname, PathBuf>>,
    /// Those of them that a file which holds the name is taken to open.
    pub offered: Vec<Soname>,
    /// For a file and an entry of its search list, the folders that now have that entry's libraries.
    pub followed: HashMap<(PathBuf, PathBuf), Vec<PathBuf>>,
    /// The component was built for its own layout, so what moves leaves a link.
    pub keeps_old_paths: bool,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    /// The rule that it satisfies.
    pub rule: RuleId,
    pub safety: Safety,
    pub action: Action,
}

/// A change that is not made, because it would break something that works.
#[derive(Clone, Debug)]
pub struct Withheld {
    pub change: Change,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
            Action::SearchList { old, new, as_rpath: true } if old == new => {
                format!("turn RUNPATH {old} into RPATH")
            }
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

impl Serialize for Withheld {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = serde_json::json!(self.change);
        fields["reason"] = self.reason.as_str().into();
        fields.serialize(to)
    }
}

/// What is done to the contents or the mode of each file, by its path before anything moves.
pub fn edits(changes: &[Change]) -> BTreeMap<&Path, Vec<&Action>> {
    let mut origins: HashMap<&Path, &Path> = HashMap::default();
    let mut edits: BTreeMap<&Path, Vec<&Action>> = BTreeMap::new();
    for Change { path, action, .. } in changes {
        let path = path.as_path();
        match action {
            Action::MoveFrom(from) => _ = origins.insert(path, from),
            Action::Remove | Action::Link(_) => {}
            _ => edits.entry(origins.get(path).copied().unwrap_or(path)).or_default().push(action),
        }
    }
    edits
}

/// The changes that a trial has ruled out.
pub type Barred = HashSet<(RuleId, PathBuf)>;

pub struct Plan<'a> {
    pub tree: Tree,
    pub settings: &'a Settings,
    pub manifest: Option<&'a Manifest>,
    pub changes: Vec<Change>,
    pub withheld: Vec<Withheld>,
    /// Folders whose contents have moved, and where to.
    pub moved: Vec<(PathBuf, PathBuf)>,
    barred: Barred,
    /// The repair that is being planned.
    current: &'a Repair,
    /// Once they have been read, with the changes so far.
    package_files: Option<Vec<PackageFile>>,
}

impl<'a> Plan<'a> {
    /// Plans `repairs` in their order. Each sees the tree as the earlier ones leave it.
    pub fn new(
        tree: Tree,
        settings: &'a Settings,
        manifest: Option<&'a Manifest>,
        repairs: &'a [Repair],
        barred: Barred,
    ) -> Self {
        let (changes, withheld, moved, package_files) = Default::default();
        let current = &repairs[0];
        let mut plan = Self {
            tree,
            settings,
            manifest,
            changes,
            withheld,
            moved,
            barred,
            current,
            package_files,
        };
        for repair in repairs {
            plan.current = repair;
            (repair.plan)(&mut plan);
        }
        plan
    }

    /// Whether the tree is one component, which others will join.
    pub fn is_component(&self) -> bool {
        self.settings.others.is_some()
    }

    pub fn may_change(&self, path: &Path) -> bool {
        let (Settings { select, ignore, policy, .. }, rule) = (self.settings, self.current.rule);
        (select.is_empty() || select.contains(&rule))
            && !ignore.contains(&rule)
            && (self.settings.profile != Profile::Wheel || FOR_WHEELS.contains(&rule))
            && !policy.has_exception(rule, path)
            && !self.barred.contains(&(rule, path.into()))
    }

    fn change(&self, path: &Path, action: Action) -> Change {
        Change { path: path.into(), rule: self.current.rule, safety: self.current.safety, action }
    }

    pub fn push(&mut self, path: &Path, action: Action) {
        match &action {
            Action::MoveFrom(from) => self.tree.rename(from, path),
            Action::Remove => _ = self.tree.unset(path),
            Action::Link(target) => self.tree.set(path, Node::Link(target.clone())),
            _ => {}
        }
        self.changes.push(self.change(path, action));
    }

    pub fn withhold(&mut self, path: &Path, action: Action, reason: &str) {
        self.withheld.push(Withheld { change: self.change(path, action), reason: reason.into() });
    }

    /// Makes a relative link to the entry `to`, if that may be changed.
    pub fn link(&mut self, link: &Path, to: &Path) {
        // A library such as `libx.so.bak` was put aside.
        let revives = self.tree.node(link).is_none()
            && self.tree.node(to).is_some_and(Node::is_library)
            && !is_named_like_a_library(to);
        if revives || !self.may_change(link) {
            return;
        }
        // A link that was lost comes back as it was built.
        let (folder, real) =
            (paths::parent(link), |path: &Path| Some(self.tree.resolve(path).ok()?.0));
        let target = match self.manifest.and_then(|own| own.entry(link)).map(|own| &own.content) {
            Some(Content::Link { target })
                if real(to).is_some() && real(&folder.join(target)) == real(to) =>
            {
                target.clone()
            }
            _ => paths::relative(folder, to),
        };
        self.push(link, Action::Link(target));
    }

    /// The `.pc` and CMake files, with the changes so far. None before the first [`Self::rewrite`].
    pub fn package_files(&self) -> &[PackageFile] {
        self.package_files.as_deref().unwrap_or_default()
    }

    pub fn package_file(&self, path: &Path) -> Option<&PackageFile> {
        self.package_files().iter().find(|file| file.path == path)
    }

    /// Gives each `.pc` and CMake file the text that `edit` returns. A file has one change in all.
    pub fn rewrite(&mut self, edit: fn(&Self, &PackageFile) -> Option<Vec<u8>>) {
        let mut files =
            self.package_files.take().unwrap_or_else(|| package_files::read_all(&self.tree));
        files.retain(|file| {
            matches!(file.kind, package_files::Kind::PkgConfig | package_files::Kind::CMake)
        });
        for file in &mut files {
            let Some(text) = edit(self, file).filter(|text| *text != file.bytes) else { continue };
            *file = PackageFile::new(file.path.clone(), file.kind, text.clone());
            let is_earlier = |own: &&mut Change| {
                matches!(own.action, Action::Rewrite(_)) && own.path == file.path
            };
            match self.changes.iter_mut().find(is_earlier) {
                Some(earlier) => earlier.action = Action::Rewrite(text),
                None => self.push(&file.path, Action::Rewrite(text)),
            }
        }
        self.package_files = Some(files);
    }

    /// Where a path of the original tree is now.
    pub fn after_moves(&self, path: &Path) -> PathBuf {
        let moved =
            self.moved.iter().find_map(|(from, to)| Some((to, path.strip_prefix(from).ok()?)));
        moved.map_or(path.into(), |(to, rest)| to.components().chain(rest.components()).collect())
    }

    /// Where an entry was before it moved.
    pub fn before_moves(&self, path: &Path) -> PathBuf {
        let disk = self.tree.disk(path);
        disk.strip_prefix(&self.tree.root).unwrap_or(path).into()
    }

    /// What an absolute path is in the tree, if it starts with a folder known to stand for the root.
    pub fn below_known_root(&self, path: &Path) -> Option<PathBuf> {
        let install = path.ancestors().filter(|folder| folder.parent() == Some("/opt".as_ref()));
        let install = install.filter(|folder| rocm::is_under_opt(folder));
        let confined =
            |root: &Path| Some(self.after_moves(&paths::confine(path.strip_prefix(root).ok()?)?));
        let mut roots = self.settings.old_roots.iter().chain([&self.tree.root]);
        // A tree made for /opt/rocm names its own files there, but not those that it lacks.
        roots
            .find_map(|root| confined(root))
            .or_else(|| install.filter_map(confined).find(|inside| self.tree.has(inside)))
    }

    /// The longest tail of an absolute path that is in the tree. It takes more to show that it is meant.
    pub fn longest_tail(&self, absolute: &Path) -> Option<PathBuf> {
        package_files::tails(absolute)
            .map(|tail| self.after_moves(&tail))
            .find(|tail| self.tree.has(tail))
    }
}
