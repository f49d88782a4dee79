//! All the GPU code of a tree, grouped by what must have code for a GPU.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::code::{Depth, Entry, Error, Fit, Form, Unit};
use super::facts::{processor, target_in_path};
use super::file::{Code, read};
use super::kernel_folder::{KernelFolder, expand};
use super::kpack::{self, ANY_GPU, Reference};
use crate::model::elf;
use crate::model::rocm::GpuTarget;
use crate::model::tree::{Node, Text, Tree};
use crate::sys::grouped;
use crate::sys::paths::{self, show};

/// Most of a tree, and never GPU code.
const SOURCE_EXTENSIONS: [&str; 10] =
    ["h", "hpp", "hh", "inc", "def", "td", "cmake", "py", "html", "txt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The tables of programs and libraries, which is quick.
    FatBinaries,
    Everything,
}

/// Something that needs code for each GPU that it is to run on.
#[derive(Clone, Debug)]
pub struct Holder {
    /// A file, or the folder of several.
    pub path: PathBuf,
    pub kind: Kind,
    pub units: Vec<Unit>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A program or shared library.
    FatBinary,
    /// A program or shared library whose code is in kpack archives.
    Kpack(Archives),
    /// A static archive, an object file, or a bundle or kpack archive for several GPUs.
    File,
    /// Files that are for one GPU each, of which a program opens those that it needs.
    Alternatives,
    /// Its one unit has the files that are named after a GPU.
    Kernels(KernelFolder),
    /// A file of a kernel folder that is not named after a GPU.
    SharedKernels,
}

#[derive(Clone, Debug)]
pub struct Archives {
    /// Where the runtime looks, from the top of the tree.
    places: Vec<String>,
    /// The paths by which it reaches those that exist.
    pub ways: Vec<PathBuf>,
    /// Each real file that a place matches, with what stands for the GPU in each way to it.
    names: BTreeMap<PathBuf, Vec<Option<String>>>,
    /// The targets of each real file, whichever library they are for.
    targets: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl Archives {
    /// Where the runtime looks for the code of `gpu`, or of any GPU.
    pub fn places(&self, gpu: Option<&str>) -> Vec<String> {
        let name = |place: &String| show(place.replace(ANY_GPU, gpu.unwrap_or(ANY_GPU)));
        self.places.iter().map(name).collect()
    }

    /// The archive that kpack opens first on a GPU whose features are all stated, and the target
    /// that it asks it for: the GPU's own before a generic one, and with most features first.
    pub fn first_for(&self, tree: &Tree, gpu: &GpuTarget) -> Option<(PathBuf, &str)> {
        let reals = self.ways.iter().flat_map(|way| tree.resolve(way)).map(|(real, _)| real);
        let is_named = |name: &Option<String>| name.as_ref().is_none_or(|name| gpu.runs(name));
        let reached = reals.filter(|real| self.names[real].iter().any(is_named));
        let offers = reached.flat_map(|real| {
            let targets = self.targets.get(&real).into_iter().flatten();
            targets.map(move |target| (real.clone(), target.as_str()))
        });
        let fitting = offers.filter(|(_, target)| *target != GpuTarget::SPIRV && gpu.runs(target));
        fitting.min_by_key(|(_, target)| {
            (processor(target) != gpu.processor(), Reverse(target.matches(':').count()))
        })
    }

    /// An entry of the archive `real`, with the names by which the runtime comes to it.
    fn locate(&self, real: &Path, entry: &Entry) -> Entry {
        let found_as = match entry.fit() {
            Fit::Spirv => Some(Vec::new()),
            _ => self.names[real].iter().cloned().collect(),
        };
        Entry { file: Some(real.into()), found_as, ..entry.clone() }
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    /// By path.
    pub holders: Vec<Holder>,
    /// Files whose code is corrupt or in an unknown format.
    pub unread: Vec<(PathBuf, Error)>,
}

impl Holder {
    /// Whether its library or program cannot work on a GPU for which it has nothing.
    pub fn needs_code(&self) -> bool {
        match &self.kind {
            Kind::Kernels(folder) => folder.is_required(),
            kind => !matches!(kind, Kind::SharedKernels),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.units.iter().flat_map(|unit| &unit.entries)
    }
}

impl Survey {
    pub fn of(tree: &Tree, scope: Scope) -> Self {
        let depth = if scope == Scope::Everything { Depth::Headers } else { Depth::Tables };
        let files: Vec<_> =
            tree.entries().filter(|(path, node)| may_have_code(path, node, scope)).collect();
        let files = files.into_par_iter().with_max_len(1);
        let results: Vec<_> =
            files.map(|(path, _)| (path, read(&tree.disk(path), depth))).collect();
        // Kernel folders take out most files, so only the rest are sorted.
        let (mut survey, mut codes) = (Self::default(), HashMap::default());
        for (path, result) in results {
            match result {
                Ok(code) if code.units.is_empty() && code.kpack.is_none() => {}
                Ok(code) => _ = codes.insert(path.to_owned(), code),
                Err(error) => survey.unread.push((path.into(), error)),
            }
        }
        if scope == Scope::Everything {
            survey.add_kernel_folders(tree, &mut codes);
        }
        survey.add_kpack_users(tree, &mut codes);
        survey.add_files(tree, codes);
        survey.holders.sort_by(|a, b| paths::bytes(&a.path).cmp(paths::bytes(&b.path)));
        survey
    }

    /// Takes the files of each kernel folder out of `codes`.
    fn add_kernel_folders(&mut self, tree: &Tree, codes: &mut HashMap<PathBuf, Code>) {
        let mut claimed = HashSet::default();
        for folder in KernelFolder::all(tree) {
            let reals: Vec<PathBuf> =
                folder.ways.iter().flat_map(|way| tree.resolve(way)).map(|real| real.0).collect();
            let mut entries = Vec::new();
            for (real, (path, node)) in
                reals.iter().flat_map(|real| tree.below(real).map(move |below| (real, below)))
            {
                let Ok((file, _)) = tree.resolve(path) else { continue };
                if matches!(node, Node::Folder) || is_loadable(node) {
                    continue;
                }
                let name = path.strip_prefix(real).unwrap_or(path).to_string_lossy();
                let code = codes.get(&file);
                match target_in_path(&name) {
                    Some((_, target)) => {
                        // A link takes no room: its target is counted where that is.
                        let size =
                            tree.disk(path).symlink_metadata().ok().filter(|_| node.is_file());
                        entries.push(file_entry(path, target, size.map_or(0, |m| m.len()), code));
                    }
                    None if file == path && !claimed.contains(path) => {
                        self.holders.extend(code.map(|code| Holder {
                            path: file,
                            kind: Kind::SharedKernels,
                            units: code.units.clone(),
                        }));
                    }
                    None => {}
                }
                claimed.insert(path);
            }
            self.holders.push(Holder {
                path: reals.first().cloned().unwrap_or_else(|| folder.usual_place()),
                kind: Kind::Kernels(folder),
                units: vec![Unit { form: Form::Files, entries }],
            });
        }
        codes.retain(|path, _| !claimed.contains(path.as_path()));
    }

    /// Takes each fat binary that kpack has split, and its archives, out of `codes`.
    fn add_kpack_users(&mut self, tree: &Tree, codes: &mut HashMap<PathBuf, Code>) {
        let mut claimed = HashSet::default();
        let users = codes.iter().filter_map(|(path, code)| Some((path, code.kpack.as_ref()?)));
        for (path, reference) in BTreeMap::from_iter(users) {
            claimed.insert(path.clone());
            let mut archives = match archives(tree, path, reference) {
                Ok(archives) => archives,
                Err(error) => {
                    self.unread.push((path.clone(), error));
                    continue;
                }
            };
            let reals = Vec::from_iter(archives.names.keys().cloned());
            let mut by_key: BTreeMap<&String, Vec<Entry>> = BTreeMap::new();
            for (real, code) in reals.iter().filter_map(|real| codes.get_key_value(real)) {
                archives.targets.insert(real.clone(), code.targets());
                for unit in &code.units {
                    if let Form::Kpack(key) = &unit.form
                        && reference.owns(key)
                    {
                        let located = |entry| archives.locate(real, entry);
                        by_key.entry(key).or_default().extend(unit.entries.iter().map(located));
                    }
                }
            }
            // Early releases of kpack did not number the keys.
            if by_key.keys().any(|key| key.contains('#')) {
                reference.keys.iter().for_each(|key| _ = by_key.entry(key).or_default());
            }
            let unit =
                |(key, entries): (&String, _)| Unit { form: Form::Kpack(key.clone()), entries };
            let units = by_key.into_iter().map(unit).collect();
            self.holders.push(Holder { path: path.clone(), kind: Kind::Kpack(archives), units });
            claimed.extend(reals);
        }
        codes.retain(|path, _| !claimed.contains(path));
    }

    fn add_files(&mut self, tree: &Tree, codes: HashMap<PathBuf, Code>) {
        let mut alternatives = Vec::new();
        for (path, code) in BTreeMap::from_iter(codes) {
            if tree.node(&path).is_some_and(is_loadable) {
                self.holders.push(Holder { path, kind: Kind::FatBinary, units: code.units });
            } else if let Some((folder, target)) = as_alternative(tree, &path, &code) {
                let entry = file_entry(&path, target, code.size, Some(&code));
                alternatives.push((folder, entry));
            } else {
                self.holders.push(Holder { path, kind: Kind::File, units: code.units });
            }
        }
        for (folder, entries) in grouped(alternatives) {
            let path = match &entries[..] {
                [Entry { file: Some(only), .. }] => only.clone(),
                _ if folder.as_os_str().is_empty() => ".".into(),
                _ => folder,
            };
            let units = vec![Unit { form: Form::Files, entries }];
            self.holders.push(Holder { path, kind: Kind::Alternatives, units });
        }
    }
}

fn is_loadable(node: &Node) -> bool {
    node.elf().is_some_and(|elf| elf.kind != elf::Kind::Inert)
}

fn may_have_code(path: &Path, node: &Node, scope: Scope) -> bool {
    let is_source =
        || path.extension().is_some_and(|own| SOURCE_EXTENSIONS.iter().any(|e| own == *e));
    match node {
        Node::Binary(_) => {
            node.elf().is_some_and(|elf| elf.has_gpu_code || scope == Scope::Everything)
        }
        Node::Foreign => scope == Scope::Everything,
        Node::Plain(Text::Other) => scope == Scope::Everything && !is_source(),
        _ => false,
    }
}

/// A whole file as the entry for one target.
fn file_entry(path: &Path, target: String, size: u64, code: Option<&Code>) -> Entry {
    let inner = || code.into_iter().flat_map(Code::entries);
    let compression = inner().find_map(|entry| entry.compression);
    let unbundled = || inner().fold(0, |sum: u64, entry| sum.saturating_add(entry.size));
    Entry {
        target,
        size: if compression.is_some() && size > 0 { unbundled() } else { size },
        stored: size,
        compression,
        name_start: inner().find_map(|entry| entry.name_start.clone()),
        version: inner().filter_map(|entry| entry.version).max(),
        file: Some(path.into()),
        ..Entry::default()
    }
}

/// For a file that is for one GPU: the folder that has its counterparts for others, and its target.
///
/// That is the folder above the first part of the path that names a GPU, or else its own.
fn as_alternative(tree: &Tree, path: &Path, code: &Code) -> Option<(PathBuf, String)> {
    let targets = code.targets();
    let first = targets.first()?;
    if targets.iter().any(|target| processor(target) != processor(first)) {
        return None;
    }
    let target = if targets.len() == 1 { first } else { processor(first) };
    let named = path.ancestors().filter(|part| target_in_path(paths::name(part)).is_some()).last();
    // What is linked is chosen by its name, so only a name can make it one of several.
    let is_linked = matches!(tree.node(path), Some(Node::Binary(_)))
        || path.extension().is_some_and(|extension| extension == "a");
    (named.is_some() || !is_linked)
        .then(|| (paths::parent(named.unwrap_or(path)).into(), target.into()))
}

fn archives(tree: &Tree, user: &Path, reference: &Reference) -> Result<Archives, Error> {
    let folder = paths::parent(user);
    let (mut places, mut ways, mut unreachable) = (Vec::new(), Vec::new(), None);
    let mut names: BTreeMap<PathBuf, Vec<Option<String>>> = BTreeMap::new();
    // HIP asks kpack for a GPU's own target and for its generic one, and never for SPIR-V.
    let is_asked_for =
        |name: &String| name != GpuTarget::SPIRV && name.parse::<GpuTarget>().is_ok();
    for search_path in &reference.search_paths {
        match paths::confine(&folder.join(search_path)) {
            // A .kpm file is a list of archives, which early releases of kpack wrote.
            Some(place) if !search_path.ends_with(".kpm") => {
                places.push(place.to_string_lossy().into_owned());
                for way in expand(tree, folder, &search_path.replace(ANY_GPU, "*")) {
                    let Ok((real, _)) = tree.resolve(&way) else { continue };
                    let (name, known) =
                        (kpack::gpu_in(search_path, &way), names.entry(real).or_default());
                    if name.as_ref().is_none_or(is_asked_for) {
                        known.push(name);
                        ways.push(way);
                    }
                }
            }
            _ => unreachable = Some(search_path),
        }
    }
    match unreachable.filter(|_| ways.is_empty()) {
        Some(place) => Err(Error::Unsupported(format!(
            "kpack has moved it to {}, which is no archive of this tree",
            show(place)
        ))),
        None => Ok(Archives { places, ways, names, targets: BTreeMap::new() }),
    }
}
