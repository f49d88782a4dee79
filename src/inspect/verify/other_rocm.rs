//! The ROCm of `verify --against`: where it lies among the host's files, and what it opens.

use std::path::{Path, PathBuf};

use super::survey::{self, Opens};
use crate::model::elf::{Image, Soname};
use crate::model::host::{Host, NamedTree, View};
use crate::model::input::Input;
use crate::model::loader::Loader;
use crate::model::rocm::{self, FACTS, Necessity, Open, TreeNames};
use crate::model::tree::{Node, Object, Tree, is_named_like_a_library, is_public_folder};
use crate::report::{Finding, RuleId, Severity};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

pub struct OtherRocm {
    pub files: NamedTree,
    /// As the user named it.
    pub given: String,
    /// The one file that is judged, if no tree is.
    pub only_start: Option<PathBuf>,
    /// The folders that come first on `LD_LIBRARY_PATH`.
    folders: Vec<PathBuf>,
}

impl OtherRocm {
    /// A whole system is `host` itself, and finds its ROCm in its own way. On any other host the
    /// tree takes the place of every ROCm, as under `stage run`.
    pub fn new(input: &Input, host: &Host, is_system: bool) -> Result<Self> {
        let (tree, given) = (Tree::scan(&input.root, host.glibc.arch)?, show(&input.given));
        if !tree.libraries().any(|library| rocm::is_library(&library.name())) {
            return Err(Error::new(format!(
                "{given} has no ROCm library for {}",
                tree.arch.name()
            ))
            .help("after --against, name the folder that has ROCm's lib folder"));
        }
        let public = tree.providers().into_values().flatten().map(paths::parent);
        let mut folders: Vec<&Path> = public.filter(|own| is_public_folder(own)).collect();
        folders.sort();
        folders.dedup();
        let usual = FACTS.variables.lists["LD_LIBRARY_PATH"].iter().map(PathBuf::as_path);
        folders.retain(|folder| !usual.clone().any(|own| own == *folder));
        let folders = usual.filter(|folder| tree.has(folder)).chain(folders);
        let folders = folders.filter(|_| !is_system).map(|own| tree.root.join(own)).collect();

        let installs = rocm::installs(host);
        let replaces = Box::new(move |path: &Path| {
            !is_system
                && (rocm::is_in_install(&installs, path)
                    || rocm::is_library(&Soname::of_file(path)))
        });
        let name = input.name_of(&input.root).components().collect();
        Ok(Self { files: NamedTree { tree, name, replaces }, given, only_start: None, folders })
    }

    pub fn tree(&self) -> &Tree {
        &self.files.tree
    }

    /// A library may be hidden there, and would then be reported as missing.
    pub fn unread(&self) -> Option<Finding> {
        let (path, _) =
            self.tree().entries().find(|(_, node)| matches!(node, Node::Unreadable(_)))?;
        let headline = format!("not checked, for it cannot be read: {}", show(self.name(path)));
        Some(Finding::new(RuleId::NothingChecked, Severity::Note, "", headline))
    }

    /// What to call a path of its tree.
    pub fn name(&self, path: &Path) -> PathBuf {
        self.files.name.join(path)
    }

    pub fn loader<'a>(&'a self, host: &'a Host, tree: &'a Tree) -> Loader<'a> {
        // A file's own folder and its neighbours are this machine's, whatever the host is.
        let near = self
            .only_start
            .iter()
            .filter_map(|file| file.ancestors().nth(2).filter(|prefix| prefix.iter().count() > 2));
        let beside = self
            .only_start
            .iter()
            .filter_map(|file| file.parent().filter(|folder| folder.parent().is_some()));
        let view = View::new(host, Some(tree), near.chain(beside).map(Into::into).collect());
        Loader::new(view.with_rocm(&self.files)).searching_first(&self.folders)
    }

    /// What the files of `tree` open, and what this ROCm's own cannot do without.
    pub fn opens(&self, tree: &Tree) -> Opens {
        let providers = self.tree().providers().into_iter();
        let public = providers.filter(|(_, places)| is_public_folder(paths::parent(places[0])));
        let names = TreeNames::of(tree).offering(public.map(|(name, _)| name)).expecting_rocm();
        let mut opens = survey::opens_among(tree, &names);
        for object in tree.objects().filter(|object| !rocm::is_library(&object.name())) {
            for name in named_by_path(object) {
                let all = opens.entry(object.path.into()).or_default();
                match all.iter_mut().find(|open| open.names[0].stem() == name.stem()) {
                    Some(open) => open.names.push(name),
                    None => all.push(Open { names: vec![name], necessity: Necessity::Expected }),
                }
            }
        }
        for library in self.tree().libraries() {
            let mut own = rocm::opens(library);
            own.retain(|open| open.necessity == Necessity::Required);
            opens.insert(self.tree().disk(library.path), own);
        }
        opens
    }

    /// Why it does not supply `name`, and what the user of that can do.
    pub fn explain_lack(&self, name: &Soname, user: &Path, is_own_need: bool) -> (String, String) {
        let (tree, given, user) = (self.tree(), &self.given, show(user));
        let file = Soname::of_file(name.as_path());
        if let Some(places) = tree.providers().get(&file) {
            let place = self.name(places[0]);
            let help = match name.has_slash() {
                true => format!("have {user} ask for {file}, without a folder"),
                false => format!("put {} on LD_LIBRARY_PATH", show(paths::parent(&place))),
            };
            return (format!("{given} has it as {}, where no search leads", show(&place)), help);
        }
        let other = tree.library(file.stem()).map(|library| library.name());
        let why = match &other {
            Some(other) if *other == file => format!("{given} has no working link of that name"),
            Some(other) => format!("{given} has only {other}"),
            None => format!("{given} does not have it"),
        };
        let help = match other {
            _ if is_own_need => format!("repair {given}; `stage verify` of it lists its faults"),
            Some(other) if other == file => format!("repair {given} with `stage fix`"),
            Some(_) => format!("build it against {given}, or use a ROCm that has {file}"),
            None if rocm::is_library(&file) => format!("use a ROCm that has {file}"),
            None => format!("install {file} on the host, or ship it with {user}"),
        };
        (why, help)
    }
}

/// The ROCm libraries that a file opens in some folder, for which the other ROCm is taken to stand.
fn named_by_path(object: Object<'_>) -> Vec<Soname> {
    let image = object.binary.disk.as_deref().and_then(|disk| Image::open(disk).ok());
    let Some(image) = image.filter(|image| image.may_call_dlopen().unwrap_or(false)) else {
        return Vec::new();
    };
    let is_opened = |name: &Soname| {
        rocm::is_library(name)
            && is_named_like_a_library(name.as_path())
            && !FACTS.probed.iter().chain(&FACTS.never_opened).any(|stem| stem == name.stem())
            && !object.elf.needs.iter().any(|need| need.name.stem() == name.stem())
            && image.contains(&format!("/{name}"))
    };
    let held = image.library_names().unwrap_or_default().into_iter();
    held.filter(|found| !found.is_whole).map(|found| found.name).filter(is_opened).collect()
}
