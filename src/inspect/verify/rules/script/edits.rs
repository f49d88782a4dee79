//! What scripts cannot find because of `--drop`, or because of where `--add` has put it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::inspect::verify::references::{python, python_syntax};
use crate::inspect::verify::rules::prelude::*;
use crate::model::elf::Soname;
use crate::model::rocm::FACTS;
use crate::model::tree::{Node, Text, is_named_like_a_library, is_public_folder};

/// A dropped module or library, and the line that asks for it.
pub struct Loss<'a> {
    pub file: &'a Path,
    pub line: usize,
    pub name: String,
}

pub fn losses<'a>(model: &'a Model<'_>) -> Vec<Loss<'a>> {
    if model.options.dropped_paths.is_empty() {
        return Vec::new();
    }
    let (modules, libraries) = (lost_modules(model), lost_libraries(model));
    let sites = modules.iter().flat_map(|path| path.ancestors()).filter(|own| is_site(own));
    let sites: HashSet<&Path> = sites.collect();
    let mut losses = Vec::new();
    for (file, node) in model.tree.entries() {
        let is_module = node.is_file() && paths::name(file).ends_with(".py");
        if !is_module && !matches!(node, Node::Plain(Text::Script)) {
            continue;
        }
        let text = python::read(model.tree, file).unwrap_or_default();
        let mut own = named_libraries(model, &text, &libraries);
        if is_module || text.lines().next().is_some_and(|first| first.contains("python")) {
            own.extend(imported_modules(model, file, &text, &modules, &sites));
        }
        losses.extend(own.into_iter().map(|(name, line)| Loss { file, line, name }));
    }
    losses
}

fn is_site(folder: &Path) -> bool {
    ["site-packages", "dist-packages"].contains(&paths::name(folder))
}

/// The path by which a file is imported: `a/b` for `a/b.py`, `a/b.abi3.so` and `a/b/__init__.py`.
fn module_of(file: &Path) -> Option<PathBuf> {
    let (name, folder) = (paths::name(file), paths::parent(file));
    let is_module = [".py", ".pyc", ".so"].iter().any(|end| name.ends_with(end));
    let stem = name.split('.').next().filter(|_| is_module)?;
    Some(if stem == "__init__" { folder.into() } else { folder.join(stem) })
}

fn lost_modules(model: &Model<'_>) -> HashSet<PathBuf> {
    let mut lost: HashSet<PathBuf> =
        model.options.dropped_paths.iter().filter_map(|path| module_of(path)).collect();
    for module in model.tree.entries().filter_map(|(path, _)| module_of(path)) {
        lost.remove(&module);
    }
    lost
}

/// A copy in a private folder does not make up for one in `lib`.
fn lost_libraries(model: &Model<'_>) -> HashSet<Soname> {
    let is_public = |path: &Path| is_public_folder(paths::parent(path));
    let has_public =
        |name: &Soname| model.providers().get(name).is_some_and(|all| is_public(all[0]));
    let paths = model.options.dropped_paths.iter();
    let public = paths.filter(|path| is_public(path) && is_named_like_a_library(path));
    let public = public.map(|path| Soname::of_file(path)).filter(|name| !has_public(name));
    public.chain(model.options.dropped.iter().cloned()).collect()
}

/// Each with its first line. Another version that the text names is taken for an alternative.
fn named_libraries(
    model: &Model<'_>,
    text: &str,
    lost: &HashSet<Soname>,
) -> BTreeMap<String, usize> {
    let mut named = Vec::new();
    for (code, line) in text.lines().zip(1..).filter(|(code, _)| code.contains(".so")) {
        let words = code.split(|c: char| !c.is_alphanumeric() && !"_-+./".contains(c));
        let paths = words.filter(|word| word.contains(".so") && !word.starts_with("/usr/"));
        if !code.trim_start().starts_with('#') {
            named.extend(paths.map(|path| (Soname::of_file(Path::new(path)), line)));
        }
    }
    let is_left = |name: &Soname| !lost.contains(name) && model.providers().contains_key(name);
    let has_alternative = |name: &Soname| {
        named.iter().any(|(other, _)| other.stem() == name.stem() && is_left(other))
    };
    let missed =
        named.iter().rev().filter(|(name, _)| lost.contains(name) && !has_alternative(name));
    missed.map(|(name, line)| (name.to_string(), *line)).collect()
}

/// Only an import outside every block is sure to be reached.
fn imported_modules(
    model: &Model<'_>,
    file: &Path,
    text: &str,
    lost: &HashSet<PathBuf>,
    sites: &HashSet<&Path>,
) -> BTreeMap<String, usize> {
    let top = file.ancestors().skip(1).find(|folder| !model.tree.has(folder.join("__init__.py")));
    let mut missed = BTreeMap::new();
    for statement in python_syntax::statements(text).iter().filter(|own| own.indent == 0) {
        for import in statement.imports() {
            let name = import.module.trim_start_matches('.');
            let first = Soname::new(name.split('.').next().unwrap_or_default());
            let starts: Vec<&Path> = match import.module.len() - name.len() {
                0 if model.policy.allows_from_host(&first) => continue,
                0 => sites.iter().copied().chain(top).collect(),
                dots => file.ancestors().nth(dots).into_iter().collect(),
            };
            for start in starts {
                let module = start.join(name.replace('.', "/"));
                let members = import.members.iter().map(|member| module.join(member));
                let packages = module.ancestors().take_while(|own| *own != start).map(Into::into);
                for path in packages.chain(members).filter(|path: &PathBuf| lost.contains(path)) {
                    missed.entry(show(path)).or_insert(statement.line);
                }
            }
        }
    }
    missed
}

/// The added folders of Python packages in which no Python looks.
pub fn unsearched_packages(model: &Model<'_>) -> Vec<Draft> {
    let (tree, usual) = (model.tree, &FACTS.variables.lists["PYTHONPATH"][0]);
    let mut sources = BTreeMap::new();
    for (path, original) in model.options.originals.iter().flatten() {
        if let Some(site) = path.ancestors().filter(|folder| is_site(folder)).last()
            && let Ok(inside) = path.strip_prefix(site)
            && module_of(path).is_some()
            && tree.has(path)
            && !tree.has(usual.join(inside))
            && !site.ancestors().nth(3).is_some_and(|prefix| tree.has(prefix.join("bin/python3")))
        {
            let source = original.ancestors().nth(inside.iter().count()).unwrap_or(original);
            let known = sources.entry(site).or_insert(source);
            *known = source.min(*known);
        }
    }
    let draft = |(site, source): (&Path, &Path)| {
        let (source, usual, word) = (paths::quote(source), show(usual), paths::quote(site));
        Finding::of_file(RuleId::Script, Warning, site, "holds modules that Python will not find")
            .detail(format!("only {usual} is put on PYTHONPATH"))
            .help(format!(
                "move them with --add {source}:{usual} --drop {word}, or set PYTHONPATH yourself"
            ))
            .into()
    };
    sources.into_iter().map(draft).collect()
}
