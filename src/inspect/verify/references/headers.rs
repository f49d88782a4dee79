//! The headers that programs start from, and the includes below them that lead nowhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::directives::{self, Compile, Include, Macros};
use crate::model::elf::{self, Image};
use crate::model::rocm::{self, FACTS};
use crate::model::tree::{Object, Tree};
use crate::sys::{files, paths};

pub const ROOTS: [&str; 2] = ["include", "usr/include"];
const EXTENSIONS: [&str; 2] = ["h", "hpp"];
const SIZE_LIMIT: u64 = 64 * files::MEGABYTE;
/// That of GCC and clang.
const NESTING_LIMIT: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A header that ROCm's manuals tell programs to include.
    RocmTop,
    /// Any other that lies directly in one of ROCm's folders.
    Rocm,
    /// Another library's `x/x.h`, or the `x.h` of a `libx`.
    OtherTop,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Header {
    pub rank: Rank,
    /// The folder for `-I`.
    pub root: PathBuf,
    pub name: PathBuf,
}

/// The highest rank first.
pub fn starts(tree: &Tree) -> BTreeSet<Header> {
    let libraries: HashSet<String> = tree.libraries().map(|own| own.name().stem().into()).collect();
    let mut headers = BTreeSet::new();
    for root in ROOTS.map(Path::new) {
        for (path, _) in tree.below(root) {
            let name = &paths::bytes(path)[root.as_os_str().len() + 1..];
            let Ok(name) = str::from_utf8(name) else { continue };
            let rank = rank(name, &libraries).filter(|_| tree.has(path));
            headers.extend(rank.map(|rank| Header { rank, root: root.into(), name: name.into() }));
        }
    }
    headers
}

fn rank(name: &str, libraries: &HashSet<String>) -> Option<Rank> {
    let (folder, file) = name.split_once('/').unwrap_or(("", name));
    let (stem, _) = file.rsplit_once('.').filter(|(_, end)| EXTENSIONS.contains(end))?;
    if stem.contains('/') {
        None
    } else if FACTS.headers_and_packages.top_headers.iter().any(|top| top == name) {
        Some(Rank::RocmTop)
    } else if stem == folder || (folder.is_empty() && libraries.contains(&format!("lib{stem}"))) {
        Some(if rocm::is_project(stem) { Rank::RocmTop } else { Rank::OtherTop })
    } else {
        rocm::is_project(folder).then_some(Rank::Rocm)
    }
}

/// Whether a name is in one of ROCm's folders, as `hip/hip_runtime.h` is.
pub fn is_of_rocm(name: &str) -> bool {
    name.split_once('/').is_some_and(|(folder, _)| rocm::is_project(folder))
}

/// Whether the compiler or the C library has a header of this name.
pub fn is_of_system(name: &str) -> bool {
    let first = name.split('/').next().unwrap_or(name);
    !name.contains(['.', '/'])
        || name.ends_with("intrin.h")
        || FACTS.headers_and_packages.system_headers.iter().any(|known| known == first)
}

/// An include of one of the tree's own headers, which is not there.
pub struct Missing {
    pub file: PathBuf,
    pub include: Include,
    /// Where it was expected.
    pub path: PathBuf,
}

/// Follows includes as one compile of all the starts would, and reads each header once.
pub struct Walk<'a> {
    tree: &'a Tree,
    compile: Compile,
    seen: HashSet<PathBuf>,
    macros: Macros,
    missing: Vec<Missing>,
    /// The headers that could not be read, each with the reason.
    pub unread: Vec<(PathBuf, String)>,
}

impl<'a> Walk<'a> {
    pub fn new(tree: &'a Tree, compile: Compile) -> Self {
        let (seen, macros, missing, unread) = Default::default();
        Self { tree, compile, seen, macros, missing, unread }
    }

    /// What is missing below `start`, leaving out the headers that an earlier call has read.
    pub fn missing_below(&mut self, start: &Header) -> Vec<Missing> {
        let mut macros = std::mem::take(&mut self.macros);
        self.enter(start, &start.root.join(&start.name), 0, &mut macros);
        self.macros = macros;
        std::mem::take(&mut self.missing)
    }

    fn enter(&mut self, start: &Header, file: &Path, depth: usize, macros: &mut Macros) {
        let Some(text) = (depth < NESTING_LIMIT).then(|| self.read(file)).flatten() else { return };
        let project = start.name.iter().next().map(Path::new).and_then(Path::file_stem);
        let project = project.unwrap_or_default().to_string_lossy();
        directives::follow(&text, self.compile, macros, |include, macros| {
            let Include { name, is_quoted, .. } = &include;
            let beside = paths::parent(file).join(name);
            // Many packages put their own folder on the search path too.
            let places = [beside, start.root.join(name), start.root.join(&*project).join(name)];
            let searched = &places[usize::from(!is_quoted)..];
            let is_followed = start.rank != Rank::OtherTop || name.starts_with(&*project);
            if let Some(found) = searched.iter().find(|path| self.tree.has(path)) {
                if is_followed || *is_quoted {
                    self.enter(start, found, depth + 1, macros);
                }
                return;
            }
            let is_rooted = is_of_rocm(name) || name.starts_with(&format!("{project}/"));
            let is_own = *is_quoted && is_followed && !is_of_system(name);
            let is_built_in = self.compile == Compile::AtRunTime && is_in_hiprtc(name);
            let is_hidden = || searched.iter().any(|path| self.tree.hides(path));
            if (is_rooted || is_own) && !is_built_in && !is_hidden() {
                let path = &places[usize::from(is_rooted)];
                let path = paths::confine(path).unwrap_or_else(|| path.clone());
                self.missing.push(Missing { file: file.into(), include, path });
            }
        });
    }

    fn read(&mut self, file: &Path) -> Option<Vec<u8>> {
        let (real, node) = self.tree.resolve(file).ok()?;
        if !node.is_file() || !self.seen.insert(real.clone()) {
            return None;
        }
        let text = files::read(&self.tree.disk(&real), SIZE_LIMIT);
        let cause = |error| std::io::Error::from(error).kind().to_string();
        text.map_err(|error| self.unread.push((real, cause(error)))).ok()
    }
}

fn is_in_hiprtc(name: &str) -> bool {
    Path::new(name).starts_with(&FACTS.headers_and_packages.built_into_hiprtc)
}

/// ROCm's headers that the kernel sources in a library include, and that it does not carry itself.
///
/// Only a library that compiles at run time is read.
pub fn compiled_at_run_time(library: Object<'_>) -> Result<BTreeSet<String>, elf::Error> {
    let (own, known) = (library.name(), &FACTS.headers_and_packages);
    let links_hiprtc =
        library.elf.needs.iter().any(|need| need.name.stem().starts_with("libhiprtc"));
    let compiles = links_hiprtc || known.compile_at_run_time.iter().any(|stem| stem == own.stem());
    let Some(disk) = library.binary.disk.as_ref().filter(|_| compiles) else {
        return Ok(BTreeSet::new());
    };
    let own_folder = format!("{}/", own.stem().trim_start_matches("lib").to_lowercase());
    let is_wanted =
        |name: &str| is_of_rocm(name) && !is_in_hiprtc(name) && !name.starts_with(&own_folder);
    let names_one = |line: &[u8]| {
        let includes = directives::includes(line, Compile::AtRunTime);
        includes.iter().any(|include| is_wanted(&include.name))
    };
    let image = Image::open(disk)?;
    let mut names = BTreeSet::new();
    for source in image.texts_up_to("#include", names_one)? {
        let includes = directives::includes(&source, Compile::AtRunTime).into_iter();
        names.extend(includes.map(|include| include.name).filter(|name| is_wanted(name)));
    }
    // A library hands hiprtc the headers that it carries by their names, each a constant of its own.
    let is_carried = |name: &String| {
        let constants = image.constants_from(name).unwrap_or_default();
        constants.iter().any(|text| text == name.as_bytes())
    };
    names.retain(|name| !is_carried(name));
    Ok(names)
}

/// The header of this name in any `include` folder of the tree.
pub fn find(tree: &Tree, name: &str) -> Option<Header> {
    let folders = tree.entries().map(|(path, _)| path);
    let mut roots = folders.filter(|path| paths::name(path) == "include");
    let root = roots.find(|root| tree.has(root.join(name)))?;
    Some(Header { rank: Rank::Rocm, root: root.into(), name: name.into() })
}
