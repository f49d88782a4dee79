//! `--only-app`: a program or library, and all that it needs when it runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use super::{compiling, launchers, trim};
use crate::format::listing::Content;
use crate::format::pattern::Pattern;
use crate::format::prose::some_of;
use crate::inspect::verify::survey::{self, Opens};
use crate::model::elf::{self, Image, Soname};
use crate::model::gpu_code::{Kind, Scope, Survey};
use crate::model::host::Host;
use crate::model::loader::{Loader, Mapped, Start};
use crate::model::manifest::Manifest;
use crate::model::rocm::{self, FACTS, Necessity, Open};
use crate::model::tree::{Node, Object, Tree, above_hardware_folders};
use crate::report::{Finding, RuleId, Severity};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result};

/// How the names of licence files start, in lower case.
const LICENCES: [&str; 5] = ["license", "licence", "copying", "copyright", "notice"];

/// What `--add` has brought. It all ships, with what it needs.
#[derive(Default)]
pub struct Brought {
    /// As the user named them, which `--only-app` may do too.
    pub sources: Vec<PathBuf>,
    pub paths: HashSet<PathBuf>,
}

fn is_licence(path: &Path) -> bool {
    let name = paths::name(path).to_ascii_lowercase();
    LICENCES.iter().any(|start| name.starts_with(start))
        || paths::parent(path).iter().any(|folder| folder == "licenses")
}

/// Takes out each component that has nothing left in `manifest`, and each package that has only its
/// licence. One file of an unknown package keeps all those of its component.
pub fn forget_absent(manifest: &mut Manifest) {
    manifest.components.retain_mut(|component| {
        let all = manifest.files.iter();
        let own =
            all.filter(|own| own.component == component.name && own.content != Content::Folder);
        let packages: HashSet<&str> = (own.clone())
            .filter(|entry| {
                matches!(entry.content, Content::File { .. }) && !is_licence(&entry.path)
            })
            .map(|entry| entry.package.as_str())
            .collect();
        if !packages.is_empty() && !packages.contains("") {
            component.origins.retain(|origin| packages.contains(origin.file_name()));
        }
        own.count() > 0
    });
}

/// Returns a note if the headers stay, and one if loose GPU code is left out, since nothing shows who
/// opens that.
pub fn apply(
    tree: &mut Tree,
    host: &Host,
    apps: &[PathBuf],
    keep: &[Pattern],
    brought: &Brought,
    manifest: Option<&Manifest>,
) -> Result<Vec<Finding>> {
    let gpu_code = Survey::of(tree, Scope::Everything);
    let texts = library_texts(tree);
    let mut needs = Needs {
        tree,
        texts: &texts,
        loader: Loader::of_tree(host, tree),
        gpu_code: &gpu_code,
        opens: Opens::default(),
        examined: HashMap::default(),
        kept: BTreeSet::new(),
        to_load: Vec::new(),
    };
    for app in apps {
        match find(tree, app) {
            Err(_) if brought.paths.contains(app) || brought.sources.contains(app) => {}
            found => needs.add(&found?, "--only-app"),
        }
    }
    for path in BTreeSet::from_iter(&brought.paths) {
        match tree.resolve(path) {
            // The tree may have files of its own there.
            Ok((_, Node::Folder)) => _ = needs.keep(path, "--add"),
            _ => needs.add(path, "--add"),
        }
    }
    for pattern in keep {
        let matches: Vec<_> = tree.entries().filter(|(path, _)| pattern.matches(path)).collect();
        if matches.is_empty() {
            return Err(Error::new(format!("--keep {pattern} matches nothing in the tree"))
                .help("globs start at the top of the tree; `*` stays within a folder, and `**` crosses folders"));
        }
        matches.into_iter().for_each(|(path, _)| needs.add(path, "--keep"));
    }
    for path in launchers::named_by(tree, needs.kept.iter())? {
        needs.add(path, "a script");
    }
    needs.load_all()?;
    let of_headers = needs.add_for_compiles()?;
    needs.add_licences(manifest);
    // Search paths outside the tree may go through `lib64 -> lib`.
    needs.add_links_to_folders(|link| link.iter().count() == 1);

    let kept = needs.kept;
    let is_loose = |path: &&Path| path.extension().is_none_or(|own| own != "a" && own != "o");
    let loose = gpu_code.holders.iter().filter(|holder| {
        let mut files = holder.entries().map(|entry| entry.file.as_ref().unwrap_or(&holder.path));
        matches!(holder.kind, Kind::File | Kind::Alternatives)
            && !files.any(|file| kept.contains(file))
    });
    let loose: Vec<&Path> = loose.map(|holder| &*holder.path).filter(is_loose).collect();
    let gone: Vec<PathBuf> = tree
        .entries()
        .map(|(path, _)| path.to_owned())
        .filter(|path| !kept.contains(path))
        .collect();
    gone.iter().for_each(|path| _ = tree.unset(path));
    let of_loose = loose.first().map(|first| {
        let headline =
            format!("loose GPU code is left out: {}", some_of(loose.iter().map(show), 5));
        Finding::new(RuleId::GpuTarget, Severity::Note, first, headline)
            .help(format!("if the application opens it, add --keep {}", paths::quote(first)))
    });
    Ok(of_headers.into_iter().chain(of_loose).collect())
}

/// The path in the tree that `--only-app` means: from the top of the tree, or as a path on disk.
fn find(tree: &Tree, app: &Path) -> Result<PathBuf> {
    let on_disk = || {
        let folder = Path::new(".").join(paths::parent(app)).canonicalize().ok()?;
        Some(folder.strip_prefix(&tree.root).ok()?.join(app.file_name()?))
    };
    let refuse = |cause: &str| Error::new(format!("--only-app {}: {cause}", show(app)));
    let mut candidates = paths::confine(app).into_iter().chain(on_disk());
    match candidates.find_map(|path| Some((tree.resolve(&path).ok()?.1, path))) {
        // One that is corrupt is reported by the rules, like any other.
        Some((Node::Binary(binary), path))
            if !binary.elf.as_ref().is_ok_and(|elf| elf.kind == elf::Kind::Inert) =>
        {
            Ok(path)
        }
        Some(_) => Err(refuse("it is not a program or a shared library")
            .help("name the programs and libraries that it uses, and add it with --keep")),
        None => Err(refuse("the tree has no such file").help(
            "bring it with --add, or give its path from the top of the tree, such as bin/app",
        )),
    }
}

struct Needs<'a> {
    tree: &'a Tree,
    loader: Loader<'a>,
    gpu_code: &'a Survey,
    texts: &'a [(Soname, Vec<&'a Path>)],
    opens: Opens,
    /// The programs and libraries whose run-time loads, helpers and data have been added, each with
    /// the indices of the `texts` that it spells.
    examined: HashMap<PathBuf, BTreeSet<usize>>,
    /// With every folder and link that leads to them.
    kept: BTreeSet<PathBuf>,
    /// Programs and libraries that something outside the tree starts or opens.
    to_load: Vec<PathBuf>,
}

impl Needs<'_> {
    /// Keeps one entry and the way to it. Returns whether any of that is new.
    fn keep(&mut self, path: &Path, reason: &str) -> bool {
        let before = self.kept.len();
        self.kept.extend(trim::steps(self.tree, path));
        let is_new = self.kept.len() > before;
        if is_new {
            tracing::debug!("keeping {} for {reason}", show(path));
        }
        is_new
    }

    /// Keeps a file with all that it loads, or a folder with all that is in it.
    fn add(&mut self, path: &Path, reason: &str) {
        let (tree, mut pending, mut folders) =
            (self.tree, vec![path.to_owned()], HashSet::default());
        while let Some(path) = pending.pop() {
            let is_new = self.keep(&path, reason);
            match tree.resolve(&path) {
                Ok((real, Node::Folder)) if folders.insert(real.clone()) => {
                    let contents = tree.below(&real).map(|(path, _)| path);
                    pending.extend(
                        contents.filter(|own| paths::parent(own) == real).map(Path::to_owned),
                    );
                }
                Ok((_, Node::Binary(_))) if is_new => self.to_load.push(path),
                _ => {}
            }
        }
    }

    fn load_all(&mut self) -> Result<()> {
        while let Some(path) = self.to_load.pop() {
            self.load(&path)?;
        }
        Ok(())
    }

    /// Adds what a compiler, or a user of hiprtc, reads. Returns the note about the latter.
    fn add_for_compiles(&mut self) -> Result<Option<Finding>> {
        let (tree, ships) = (self.tree, |path: &Path| self.kept.contains(path));
        let (has_compiler, note) =
            (compiling::has_compiler(tree, ships), compiling::need_of_headers(tree, ships)?);
        if has_compiler {
            compiling::toolchain(tree).for_each(|path| self.add(path, "the compiler"));
        } else if note.is_none() {
            return Ok(None);
        }
        compiling::headers(tree).for_each(|path| self.add(path, "compiles"));
        self.load_all()?;
        // Beside headers, the rule `linker-name` asks for these.
        for library in tree.libraries() {
            let name = library.path.with_file_name(format!("{}.so", library.name().stem()));
            if self.kept.contains(library.path) {
                self.add(&name, "the headers");
            }
        }
        // hipcc and comgr go through links such as `llvm/bin` and `llvm/lib/clang`.
        self.add_links_to_folders(|_| true);
        self.load_all().map(|()| note)
    }

    /// Loads a file as ld.so would. A library's run-time loads are known only once it has been
    /// examined, so this repeats until no new library turns up.
    fn load(&mut self, path: &Path) -> Result<()> {
        let is_library = self.tree.resolve(path).is_ok_and(|(_, node)| node.is_library());
        let start = if is_library { Start::Opened } else { Start::Main };
        let (absolute, reason) = (self.tree.root.join(path), show(path));
        while let Some(run) = survey::run(&self.loader, &absolute, start, &self.opens) {
            let before = self.examined.len();
            for mapped in &run.process.objects {
                self.add_mapped(mapped, &reason)?;
            }
            // A library that is loaded already is found again by any of its names.
            for load in &run.process.loads {
                let found = load.found().map(|index| &run.process.objects[index]);
                let folder = found.map(|mapped| paths::parent(&mapped.opened));
                if let Some(Ok(folder)) = folder.map(|own| own.strip_prefix(&self.tree.root)) {
                    self.keep(&folder.join(load.name.as_path()), &reason);
                }
            }
            if self.examined.len() == before {
                // What no search list leads to may be opened by its path, or by another file.
                let inside = run.process.objects.iter().filter_map(|own| own.inside.as_ref());
                let spelled =
                    BTreeSet::from_iter(inside.flat_map(|own| self.examined[own].clone()));
                let texts = self.texts;
                for (text, places) in spelled.into_iter().map(|index| &texts[index]) {
                    if run.process.named(text).is_none_or(|found| found.inside.is_none()) {
                        places.iter().for_each(|place| self.add(place, &reason));
                    }
                }
                break;
            }
        }
        Ok(())
    }

    fn add_mapped(&mut self, mapped: &Mapped, reason: &str) -> Result<()> {
        let Some(path) = &mapped.inside else { return Ok(()) };
        let opened = mapped.opened.strip_prefix(&self.tree.root).unwrap_or(path);
        self.keep(opened, reason);
        for entry in mapped.elf().search_list().iter().flat_map(|list| list.entries()) {
            let from_origin = entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}"));
            if let Ok(folder) = from_origin {
                self.keep(&paths::parent(opened).join(folder), reason);
            }
        }
        // Another processor takes another copy.
        let (texts, home) = (self.texts, above_hardware_folders(paths::parent(opened)));
        if let Ok(index) = texts.binary_search_by_key(&&Soname::of_file(opened), |own| &own.0) {
            let copies = texts[index].1.iter();
            let copies = copies.filter(|own| above_hardware_folders(paths::parent(own)) == home);
            copies.for_each(|copy| self.add(copy, reason));
        }
        if !self.examined.contains_key(path) {
            self.examine(Object { path, binary: &mapped.binary, elf: mapped.elf() })?;
        }
        Ok(())
    }

    /// Adds what no `ldd` shows.
    fn examine(&mut self, object: Object<'_>) -> Result<()> {
        let (tree, folder, reason) = (self.tree, paths::parent(object.path), show(object.path));
        self.keep(&tree.by_soname(object), &reason);
        let mut opens = rocm::opens(object);
        // Any file may hand a name to one that calls `dlopen`.
        let texts: Vec<&[u8]> = self.texts.iter().map(|(text, _)| text.as_bytes()).collect();
        let spelled = match Image::open(&tree.disk(object.path)).and_then(|own| own.spelled(&texts))
        {
            Err(elf::Error::Io(error)) => return Err(error),
            // The rules report a file that is corrupt.
            other => other.unwrap_or_default(),
        };
        let names =
            spelled.iter().map(|index| &self.texts[*index].0).filter(|own| !own.has_slash());
        opens.extend(
            names.map(|own| Open { names: vec![own.clone()], necessity: Necessity::Optional }),
        );
        self.examined.insert(object.path.into(), spelled);
        self.opens.insert(object.path.into(), opens);

        for helper in FACTS.helpers.iter().filter(|helper| helper.caller == object.name().stem()) {
            let mut places =
                helper.folders.iter().map(|own| folder.join(own).join(&helper.program));
            if let Some(program) = places.find(|place| tree.has(place))
                && helper.is_started_by(&tree.disk(object.path))
            {
                self.add(&program, &reason);
            }
        }
        for holder in &self.gpu_code.holders {
            let ways = match &holder.kind {
                Kind::Kernels(kernels) if kernels.library == object.path => &kernels.ways[..],
                Kind::Kpack(archives) if holder.path == object.path => &archives.ways[..],
                _ => &[],
            };
            ways.iter().for_each(|way| self.add(way, &reason));
        }
        Ok(())
    }

    /// Those of each component that ships a file, and all that belong to no component.
    fn add_licences(&mut self, manifest: Option<&Manifest>) {
        let tree = self.tree;
        let owner = |path: &Path| Some(manifest?.entry(path)?.component.as_str());
        let files = self.kept.iter().filter(|path| tree.node(path).is_some_and(Node::is_file));
        let shipped: HashSet<&str> = files.filter_map(|path| owner(path)).collect();
        for (path, node) in tree.entries() {
            // Debian links one package's folder to that of another with the same licence.
            let is_doc_link =
                matches!(node, Node::Link(_)) && paths::parent(path).ends_with("share/doc");
            let path_of_text = if is_doc_link { path.join("copyright") } else { path.into() };
            if (is_licence(path) || is_doc_link)
                && owner(path).is_none_or(|component| shipped.contains(component))
                && matches!(tree.resolve(&path_of_text), Ok((_, Node::Plain(_))))
            {
                self.keep(&path_of_text, "its licence");
            }
        }
    }

    /// Those of the links to kept folders that are wanted.
    fn add_links_to_folders(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        let tree = self.tree;
        for (link, _) in tree.links().filter(|(link, _)| is_wanted(link)) {
            if matches!(tree.resolve(link), Ok((real, Node::Folder)) if self.kept.contains(&real)) {
                self.keep(link, "a kept folder");
            }
        }
    }
}

/// The texts by which a file may name a library of the tree, each with the entries that it may mean.
/// A name that several folders have is also listed with each folder's.
fn library_texts(tree: &Tree) -> Vec<(Soname, Vec<&Path>)> {
    let mut texts = Vec::new();
    for (name, places) in tree.providers() {
        for place in places.iter().filter(|_| places.len() > 1) {
            let folder = paths::parent(place).file_name().map(Path::new);
            texts.extend(folder.map(|own| (Soname::new(own.join(name.as_path())), vec![*place])));
        }
        texts.push((name, places));
    }
    texts.sort();
    texts
}
