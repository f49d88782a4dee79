//! One addition, copied to a scratch folder at the paths that it will have in the tree.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::addition::Addition;
use super::wheel::{self, Wheel};
use crate::format::digest::Digest;
use crate::format::listing::{self, Mode, Origin, OriginKind};
use crate::format::pattern::Pattern;
use crate::format::wheel::is_named_like_one;
use crate::inspect::fix::{self, Patchelf, Settings};
use crate::inspect::verify::repair;
use crate::model::elf::{Arch, Detail, Kind, Soname};
use crate::model::tree::{Node, Text, Tree, is_public_folder};
use crate::ship::selection::retain;
use crate::sys::paths::{self, show};
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, files, process};

pub struct Piece {
    /// As the user named it.
    pub source: PathBuf,
    /// What to call its component.
    pub name: String,
    pub origin: Origin,
    /// Of the file, or of the folder that takes its contents.
    pub place: PathBuf,
    /// The copy.
    pub tree: Tree,
    /// The user's file for each path.
    pub originals: HashMap<PathBuf, PathBuf>,
    /// The names of its libraries, with those that `--drop` takes out.
    pub libraries: Vec<Soname>,
    /// The user's path of each of those, links too, with its path in the copy.
    pub library_places: Vec<(PathBuf, PathBuf)>,
    /// The copy before anything was dropped or repaired. The disk no longer matches it.
    pub as_copied: Tree,
    /// What each library was that the repair has edited.
    pub unrepaired: HashMap<PathBuf, Digest>,
}

/// An entry to copy.
struct Transfer {
    from: PathBuf,
    to: PathBuf,
    kind: FileType,
}

impl Piece {
    /// Copies the addition below `scratch`, which need not exist.
    pub fn copy(addition: &Addition, onto: &Tree, scratch: &Path) -> Result<Self> {
        let Addition { source, destination, .. } = addition;
        let real = source.canonicalize()?;
        let file_name = source.file_name().or(real.file_name()).unwrap_or_default();
        let mut name = file_name.to_string_lossy().into_owned();
        let origin = |kind, sha256| Origin::new(kind, name.clone(), sha256);
        let (root, unpacked) = (scratch.join("tree"), scratch.join("unpacked"));

        let (origin, place, mut transfers) = if real.is_dir() {
            if files::real_path(scratch)?.starts_with(&real) {
                return Err(Error::new("the output, or the temporary folder, is inside it")
                    .help("write the output elsewhere, or add a folder further down"));
            }
            let place = destination.clone().unwrap_or_default();
            let transfers = contents(&real, |path| Some(place.join(path)))?;
            // Its hash is taken once `--drop` has been applied.
            (origin(OriginKind::Folder, Digest::of("")), place, transfers)
        } else if is_named_like_one(source) {
            let mut origin = origin(OriginKind::Archive, Digest::of_file(source)?);
            let wheel = Wheel::unpack(source, &unpacked, onto.arch, &mut origin)?;
            let place = destination.clone().unwrap_or(wheel::MODULES.into());
            let mut transfers = contents(&unpacked, |path| wheel.place(path, &place))?;
            let is_path_file = |Transfer { to, .. }: &Transfer| {
                paths::parent(to) == place && to.extension().is_some_and(|end| end == "pth")
            };
            if transfers.iter().any(is_path_file) {
                let (from, to) = (scratch.join("hook"), place.join("sitecustomize.py"));
                files::write(&from, include_bytes!("sitecustomize.py"), 0o644)?;
                transfers.push(Transfer { from, to, kind: FileType::File });
            }
            name = wheel.name;
            (origin, place, transfers)
        } else {
            let origin = origin(OriginKind::File, Digest::of_file(source)?);
            let place = match destination {
                Some(to) if addition.goes_inside || is_folder(onto, to) => to.join(file_name),
                Some(to) => to.clone(),
                None => usual_folder(&real, onto.arch).join(file_name),
            };
            let place = real_place(onto, &place, FileType::File);
            let transfer = Transfer { from: real.clone(), to: place.clone(), kind: FileType::File };
            (origin, place, vec![transfer])
        };
        let originals = fill(&root, onto, &mut transfers, &unpacked)?;
        let tree = Tree::scan(&root, onto.arch)?;
        if !tree.entries().any(|(_, node)| !matches!(node, Node::Folder)) {
            return Err(Error::new("the folder holds no files"));
        }
        // Downloads and artifact uploads lose this bit.
        if origin.kind == OriginKind::File && tree.node(&place).is_some_and(is_program) {
            files::set_mode(&tree.disk(&place), 0o755)?;
        }
        let libraries = tree.providers().into_keys().collect();
        let is_library = |to: &Path| tree.resolve(to).is_ok_and(|(_, node)| node.is_library());
        transfers.retain(|own| !own.from.starts_with(&unpacked) && is_library(&own.to));
        let mut library_places =
            Vec::from_iter(transfers.into_iter().map(|own| (own.from, own.to)));
        if origin.kind == OriginKind::File && source.is_symlink() && is_library(&place) {
            let folder = paths::parent(&std::path::absolute(source)?).canonicalize()?;
            library_places.push((folder.join(file_name), place.clone()));
        }
        Ok(Self {
            source: source.clone(),
            name,
            origin,
            place,
            as_copied: tree.clone(),
            tree,
            originals,
            libraries,
            library_places,
            unrepaired: HashMap::default(),
        })
    }

    /// Whether both add one library to one folder, through different links or none.
    pub fn is_alias_of(&self, other: &Self) -> bool {
        let is_library = |own: &Self| {
            own.is_one_file() && own.tree.node(&own.place).is_some_and(Node::is_library)
        };
        is_library(self)
            && is_library(other)
            && self.source != other.source
            && self.place.parent() == other.place.parent()
            && self.originals.get(&self.place) == other.originals.get(&other.place)
    }

    /// Gives up its copy for a link to `file`, which lies beside it.
    pub fn become_link(&mut self, file: &Path) -> Result<()> {
        for (path, _) in self.tree.entries().filter(|(_, node)| !matches!(node, Node::Folder)) {
            files::remove(&self.tree.disk(path))?;
        }
        let target = paths::relative(paths::parent(&self.place), file);
        fs_err::os::unix::fs::symlink(target, self.tree.disk(&self.place))?;
        self.tree = Tree::scan(&self.tree.root, self.tree.arch)?;
        Ok(())
    }

    /// `--drop` does not apply to a file that `--add` names, which is how one replaces another.
    pub fn is_one_file(&self) -> bool {
        self.origin.kind == OriginKind::File
    }

    /// Takes out what `patterns` match.
    pub fn leave_out(&mut self, patterns: &[Pattern]) -> Result<()> {
        if patterns.is_empty() || self.is_one_file() {
            return Ok(());
        }
        let before = self.tree.clone();
        retain(&mut self.tree, |path, _| !Pattern::any(patterns, path));
        let mut gone = before.entries().filter(|(path, _)| self.tree.node(path).is_none());
        gone.try_for_each(|(path, _)| files::remove(&before.disk(path)))
    }

    /// The rules take a file for another processor for data, as it may be beside native code.
    pub fn check_processor(&self) -> Result<()> {
        let tree = &self.tree;
        let has_native = tree.objects().next().is_some();
        for (path, _) in tree.entries().filter(|(_, node)| matches!(node, Node::Foreign)) {
            let folder = paths::parent(path);
            let is_for_use = !has_native || folder == Path::new("bin") || is_public_folder(folder);
            if let Some(arch) = tree.arch_of(path).filter(|arch| is_for_use && arch.is_cpu()) {
                let what = if self.is_one_file() { "it".into() } else { show(path) };
                let (theirs, number, ours) = (arch.name(), arch.machine, tree.arch.name());
                return Err(Error::new(format!(
                    "{what} is for the processor {theirs} (e_machine {number}), and the tree is for {ours}"
                ))
                .help(format!("build it for {ours}")));
            }
        }
        Ok(())
    }

    pub fn repair(&mut self, settings: &Settings, patchelf: Patchelf<'_>) -> Result<()> {
        if self.origin.kind == OriginKind::Folder {
            self.origin.sha256 = listing::digest_of(&listing::describe(&self.tree.root)?);
        }
        let (changes, mut digests) = (fix::plan(&self.tree, settings), Vec::new());
        for path in repair::edits(&changes).into_keys() {
            if self.tree.node(path).is_some_and(Node::is_library) {
                digests.push((path, Digest::of_file(&self.tree.disk(path))?));
            }
        }
        fix::apply(&self.tree.root, &changes, patchelf)?;
        self.tree = Tree::scan(&self.tree.root, self.tree.arch)?;
        let moved = |(path, digest)| Some((self.tree.resolve(path).ok()?.0, digest));
        self.unrepaired = digests.into_iter().filter_map(moved).collect();
        Ok(())
    }
}

fn is_program(node: &Node) -> bool {
    matches!(node, Node::Plain(Text::Script))
        || node.elf().is_some_and(|elf| elf.kind == Kind::Program)
}

fn usual_folder(file: &Path, arch: Arch) -> &'static Path {
    Path::new(match Node::read(Path::new(""), file, FileType::File, arch, Detail::Search) {
        node if node.is_library() => "lib",
        node if is_program(&node) => "bin",
        _ => "share",
    })
}

fn is_folder(tree: &Tree, path: &Path) -> bool {
    matches!(tree.resolve(path), Ok((_, Node::Folder)))
}

fn contents(folder: &Path, place: impl Fn(&Path) -> Option<PathBuf>) -> Result<Vec<Transfer>> {
    let entries = walk::walk_all(folder)?.into_iter();
    let transfer = |(path, kind): (PathBuf, _)| {
        Some(Transfer { to: place(&path)?, from: folder.join(path), kind })
    };
    Ok(entries.filter_map(transfer).collect())
}

/// Follows the tree's links to folders, such as `lib64 -> lib`.
fn real_place(tree: &Tree, path: &Path, kind: FileType) -> PathBuf {
    let enter = |folder: PathBuf, name| match tree.resolve(&folder.join(name)) {
        Ok((real, Node::Folder)) => real,
        _ => folder.join(name),
    };
    let (mut names, mut place) = (path.iter(), PathBuf::new());
    let last = if kind == FileType::Folder { None } else { names.next_back() };
    place = names.fold(place, enter);
    place.extend(last);
    place
}

/// Returns the user's file for each path. Those in `ours` are moved, and the others copied.
fn fill(
    root: &Path,
    onto: &Tree,
    transfers: &mut [Transfer],
    ours: &Path,
) -> Result<HashMap<PathBuf, PathBuf>> {
    // Every folder is made before any link, so that nothing is written through one.
    fs_err::create_dir_all(root)?;
    for Transfer { to, kind, .. } in transfers.iter_mut() {
        *to = real_place(onto, to, *kind);
        let folder = if *kind == FileType::Folder { to } else { paths::parent(to) };
        std::fs::create_dir_all(root.join(folder)).map_err(files::naming(folder))?;
    }
    let mut originals = HashMap::default();
    for Transfer { from, to, kind } in transfers.iter() {
        process::check_interrupt()?;
        let disk = root.join(to);
        match kind {
            FileType::Folder => {}
            _ if disk.symlink_metadata().is_ok() => {
                return Err(Error::new(format!("two of its entries go to {}", show(to))));
            }
            FileType::Link => fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, disk)?,
            _ if from.starts_with(ours) => fs_err::rename(from, disk)?,
            _ => {
                files::copy(from, &disk, Mode::of(fs_err::metadata(from)?.mode()).bits())?;
                originals.insert(to.clone(), from.clone());
            }
        }
    }
    Ok(originals)
}
