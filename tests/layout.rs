//! The source keeps the shape that ARCHITECTURE.md draws.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

type Module = Vec<String>;

/// The folders of ARCHITECTURE.md's picture, from the top down.
fn layers() -> Vec<String> {
    let page = fs_err::read_to_string(format!("{REPOSITORY}/ARCHITECTURE.md")).unwrap();
    let picture = page.lines().skip_while(|line| *line != "    src/").skip(1);
    let rows = picture.take_while(|line| line.starts_with("      "));
    rows.filter_map(|row| Some(row.split_whitespace().next()?.strip_suffix('/')?.into())).collect()
}

/// The paths that a `use` tree names: `a::{b, c::d}` is `a::b` and `a::c::d`.
fn leaves(tree: &str) -> Vec<Module> {
    let (mut all, mut open, mut path) = (Vec::new(), vec![Module::new()], Module::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let words = piece.trim_end_matches(['{', '}', ',']).split("::").map(str::trim);
        let words: Module = words.filter(|word| !word.is_empty()).map(Into::into).collect();
        path.extend(words.iter().cloned());
        if piece.ends_with('{') {
            open.push(path.clone());
            continue;
        }
        all.extend((!words.is_empty()).then_some(path));
        open.pop_if(|_| piece.ends_with('}'));
        path = open.last().unwrap().clone();
    }
    all
}

/// For each source file, the paths from the crate's root that it names outside its tests.
fn imports() -> BTreeMap<Module, (PathBuf, Vec<Module>)> {
    let root = Path::new(REPOSITORY).join("src");
    let files = walkdir::WalkDir::new(&root).min_depth(2).into_iter().map(Result::unwrap);
    let read = |file: PathBuf| {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: Module = parts.filter(|part| part != "mod").collect();
        let text = fs_err::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut trees: Vec<&str> =
            code.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap()).collect();
        let is_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        trees.extend(
            code.split(|c| !is_path(c)).filter(|word| word.trim_matches(':').contains("::")),
        );
        let is_child = |name: &str| text.contains(&format!("mod {name};"));
        let absolute = |path: Module| {
            let up = path.iter().take_while(|word| *word == "super").count();
            match path[0].as_str() {
                "crate" => Some(path[1..].to_vec()),
                "super" => Some([&module[..module.len() - up], &path[up..]].concat()),
                // A `mod.rs` names its own files without a prefix.
                _ => Some([&module[..], &path].concat()).filter(|_| is_child(&path[0])),
            }
        };
        let named = trees.into_iter().flat_map(leaves).filter_map(absolute).collect();
        (module, (file, named))
    };
    let is_rust = |file: &PathBuf| file.extension().is_some_and(|end| end == "rs");
    files.map(|entry| entry.into_path()).filter(is_rust).map(read).collect()
}

#[test]
fn the_picture_is_the_folder_listing() {
    let entries = fs_err::read_dir(format!("{REPOSITORY}/src")).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir());
    let listed: BTreeSet<String> =
        folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert_eq!(listed, layers().into_iter().collect());
}

#[test]
fn a_folder_uses_only_itself_and_those_below_it() {
    let layers = layers();
    let depth = |module: &Module| layers.iter().position(|name| Some(name) == module.first());
    let mut wrong = Vec::new();
    for (module, (file, named)) in imports() {
        let above =
            named.iter().filter(|path| depth(path).is_some() && depth(path) < depth(&module));
        wrong.extend(above.map(|path| format!("{} uses {}", file.display(), path.join("::"))));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// `a::Name` is `a::b::Name` if the `mod.rs` of `a` says `pub use b::Name`.
fn behind_reexport(path: &Module) -> Module {
    let Some((name, folder)) = path.split_last() else { return Module::new() };
    let list = format!("{REPOSITORY}/src/{}/mod.rs", folder.join("/"));
    let text = fs_err::read_to_string(list).unwrap_or_default();
    let trees = text.split("\npub use ").skip(1).map(|rest| rest.split(';').next().unwrap());
    let real = trees.flat_map(leaves).find(|real| real.last() == Some(name));
    real.map_or(path.clone(), |real| [folder, &real].concat())
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let all = imports();
    let file_of = |path: &Module| {
        let path = behind_reexport(path);
        (1..=path.len()).rev().find_map(|n| Some(all.get_key_value(&path[..n])?.0))
    };
    let uses: BTreeMap<&Module, BTreeSet<&Module>> = (all.iter())
        .map(|(module, (_, named))| {
            (module, named.iter().filter_map(file_of).filter(|other| *other != module).collect())
        })
        .collect();
    let circles: BTreeSet<String> = uses.keys().filter_map(|start| circle(&uses, start)).collect();
    assert!(circles.is_empty(), "{circles:#?}");
}

/// The files of the shortest way from `start` back to it.
fn circle(uses: &BTreeMap<&Module, BTreeSet<&Module>>, start: &Module) -> Option<String> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for &next in &uses[way[way.len() - 1]] {
            if next == start {
                let names: BTreeSet<String> = way.iter().map(|module| module.join("::")).collect();
                return Some(Vec::from_iter(names).join(", "));
            }
            ways.extend(seen.insert(next).then(|| [&way[..], &[next]].concat()));
        }
    }
    None
}

#[test]
fn no_c_files_use_each_other_in_a_circle() {
    let s = tempfile::tempdir().unwrap();
    let sources = fs_err::read_dir(format!("{REPOSITORY}/src/runner/virtual_gpu/c")).unwrap();
    let (mut owners, mut needs) = (BTreeMap::new(), BTreeMap::new());
    for source in sources.map(|entry| entry.unwrap().path()) {
        if source.extension().is_none_or(|end| end != "c") {
            continue;
        }
        let file = vec![source.file_name().unwrap().to_str().unwrap().to_owned()];
        let script = "cc -ffreestanding -c \"$0\" -o \"$1/o\" && nm -gP \"$1/o\"";
        let mut nm = std::process::Command::new("sh");
        let symbols = nm.args(["-c", script]).arg(&source).arg(s.path()).output().unwrap();
        assert!(symbols.status.success(), "{symbols:?}");
        let needed: &mut Vec<String> = needs.entry(file.clone()).or_default();
        for line in String::from_utf8(symbols.stdout).unwrap().lines() {
            match line.split_once(' ').unwrap() {
                (name, kind) if kind.starts_with('U') => needed.push(name.into()),
                (name, _) => _ = owners.insert(name.to_owned(), file.clone()),
            }
        }
    }
    assert!(needs.len() > 1);
    let uses: BTreeMap<&Module, BTreeSet<&Module>> = (needs.iter())
        .map(|(file, names)| (file, names.iter().filter_map(|name| owners.get(name)).collect()))
        .collect();
    let circles: BTreeSet<String> = uses.keys().filter_map(|start| circle(&uses, start)).collect();
    assert!(circles.is_empty(), "{circles:#?}");
}
