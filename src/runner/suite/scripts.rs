//! Folders that are built and run by shell text, such as `make` and `./example`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::context::{Context, test_name};
use super::file::{FolderGlob, Script};
use super::flag_line::FlagLines;
use super::options::Goal;
use super::output;
use super::plan::{Build, Kind, Part, Test};
use super::relocate::{self, Moves};
use super::source;
use super::toolchain::offload_flags;
use crate::fetch::git::command::ignored_in;
use crate::format::pattern::Pattern;
use crate::report::verdict::Scope;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::{Event, Phase};
use crate::sys::walk::FileType;
use crate::sys::{Result, files, parallel};

pub fn build(context: &Context<'_>) -> Result<Vec<Part>> {
    if context.suite.file.script.is_empty() {
        return Ok(Vec::new());
    }
    let entries = unbuilt_source(context)?;
    let root = fs_err::canonicalize(&context.places.source)?;
    let of_kind = |wanted| entries.iter().filter(move |(_, kind)| *kind == wanted);
    let below = of_kind(FileType::Folder).map(|(path, _)| path.clone());
    let all: HashSet<PathBuf> = [PathBuf::new()].into_iter().chain(below).collect();
    let links: Vec<PathBuf> = of_kind(FileType::Link).map(|(path, _)| path.clone()).collect();
    // Where a folder lies in a copy of the source, if it is in one.
    let place = |folder: &Path| {
        let real = root.join(folder).canonicalize().ok()?;
        all.get(real.strip_prefix(&root).ok()?)
    };
    let tree = &context.harness.tree.root;
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for (index, table) in context.suite.file.script.iter().enumerate() {
        let mut folders = Vec::new();
        for glob in &table.folders {
            let is_taken = |path: &&PathBuf| {
                glob.matches(path)
                    && !Pattern::any(&table.exclude, path)
                    && (path.as_os_str().is_empty()
                        || !output::holds_only_outputs(&root.join(path)))
            };
            let (count, name) = (folders.len(), test_name(table.name.as_ref(), &glob.text));
            let mut linked = linked_folders(&root, &links, glob)?;
            linked.retain(|path| !root.join(path).canonicalize().is_ok_and(|real| real == *tree));
            folders.extend(all.iter().chain(&linked).filter(is_taken).cloned());
            if folders.len() == count && context.is_wanted(&name) {
                let cause = format!("no folder in {} matches", show(&context.places.source));
                unmatched.push(Part::no_tests(name, cause));
            }
        }
        folders.sort();
        folders.dedup();
        let name = |folder: &Path| match (folder.as_os_str().is_empty(), &table.name) {
            (true, Some(name)) => name.0.clone(),
            (true, None) => context.suite.name.clone(),
            (false, part) => test_name(part.as_ref(), folder),
        };
        folders.retain(|folder| context.is_wanted(&name(folder)));
        // Make builds beside its sources, and may reach for `../common`.
        let top = context.output.build().join(format!("script-{index}"));
        if !folders.is_empty() && context.options.goal != Goal::List {
            relocate::copy(&context.places.source, &top, &entries, &Moves::default())?;
        }
        for folder in &folders {
            let name = name(folder);
            match place(folder) {
                Some(own) => {
                    chosen.push(Case { name, table, top: top.clone(), folder: top.join(own) });
                }
                None => {
                    let cause = "a link leads it out of the source; \
                                 exclude it, or name a wider `[source]`";
                    unmatched.push(Part::no_tests(name, cause.into()));
                }
            }
        }
    }

    let mut lines = FlagLines::new(context.harness.plain_name(&context.output.build())?);
    let compilers = compilers(context, &mut lines);
    let shared = Shared { compilers, steps: lines.write(&context.output.build())? };
    let build = |_, case: &Case<'_>| build_one(context, &shared, case);
    let mut parts = parallel::try_map(&chosen, context.options.jobs, build)?;
    parts.extend(unmatched);
    Ok(parts)
}

/// Those of `links` that name folders, and the folders below those that `glob` leads through.
fn linked_folders(root: &Path, links: &[PathBuf], glob: &FolderGlob) -> Result<Vec<PathBuf>> {
    let (mut left, mut found) = (links.to_vec(), Vec::new());
    while let Some(path) = left.pop() {
        let whole = root.join(&path);
        if !whole.is_dir() {
            continue;
        }
        if glob.leads_through(&path) || (!whole.is_symlink() && glob.text.contains("**")) {
            let inner = files::list(&whole)?;
            left.extend(inner.iter().flat_map(|one| one.file_name()).map(|name| path.join(name)));
        }
        found.push(path);
    }
    Ok(found)
}

/// Without what git ignores: Make would keep a program that another compiler has built.
pub fn unbuilt_source(context: &Context<'_>) -> Result<Vec<(PathBuf, FileType)>> {
    let root = &context.places.source;
    let mut entries = source::entries_beside(root, &context.harness.tree.root)?;
    if context.suite.is_fetched() {
        return Ok(entries);
    }
    let submodules = entries
        .iter()
        .filter(|(path, kind)| *kind == FileType::Folder && root.join(path).join(".git").exists());
    let mut ignored = HashSet::default();
    for top in submodules.map(|(path, _)| &**path).chain([Path::new("")]) {
        match ignored_in(&root.join(top)) {
            Ok(paths) => ignored.extend(paths.iter().map(|path| top.join(path))),
            Err(error) => (context.progress)(Event::Warning(&format!(
                "scripts may find the files of an earlier build in {}: {error}",
                show(root.join(top))
            ))),
        }
    }
    entries.retain(|(path, _)| !path.ancestors().any(|above| ignored.contains(above)));
    Ok(entries)
}

struct Case<'a> {
    name: String,
    table: &'a Script,
    /// Its table's own copy of the source.
    top: PathBuf,
    folder: PathBuf,
}

struct Shared {
    /// Assignments for a build.
    compilers: Vec<OsString>,
    /// Those that write the files which the assignments name.
    steps: Vec<Invocation>,
}

fn build_one(context: &Context<'_>, shared: &Shared, case: &Case<'_>) -> Result<Part> {
    let Case { name, table, top, folder } = case;
    // A placeholder becomes a variable, so that no path is ever read as shell text.
    let (mut variables, mut references) = (Vec::new(), Vec::new());
    for (word, value) in context.places.values(top) {
        let variable = format!("STAGE_{}", word.trim_matches('@'));
        references.push((word, OsString::from(format!("${{{variable}}}"))));
        variables.push(paths::assignment(variable, value));
    }
    let shell = |more: &[OsString], text: &str| {
        let env = Invocation::new("env").args(&variables).args(more).folder(folder);
        env.args(["/bin/sh", "-ec"]).arg(paths::fill(text, &references))
    };
    let kind = Kind::Script { expect: table.expect.clone() };
    let mut test = Test::new(name.into(), kind, shell(&[], &table.run));
    let mut build =
        Build { folder: Some(folder.into()), copy: Some(top.clone()), ..Build::default() };
    if let Some(text) = table.build.as_ref().filter(|_| context.options.goal != Goal::List) {
        let step = shell(&shared.compilers, text);
        let mut verdict = context.announce(name, Phase::Building, || context.build(&step))?;
        if verdict.status.is_failure() {
            verdict.detail = verdict.detail.replacen("env ", "its build ", 1);
            test = Test::decided(name.into(), verdict, Scope::Test);
        }
        build.steps = [&shared.steps[..], &[step]].concat();
    }
    Ok(Part { tests: vec![test], build })
}

/// The variables by which Make's users name compilers and flags. The suite's `[env]` has the last word.
fn compilers(context: &Context<'_>, lines: &mut FlagLines) -> Vec<OsString> {
    let toolchain = &context.toolchain;
    let targets: Vec<String> = context.places.targets.iter().map(ToString::to_string).collect();
    let offload = offload_flags(&context.places.targets).into_iter().map(OsString::from).collect();
    let hip_flags = [offload, toolchain.hip_flags(), context.compile_flags(&[])].concat();
    let mut values = vec![
        ("GPU_TARGETS", targets.join(" ").into()),
        ("CXXFLAGS", lines.bare_line(context.compile_flags(&[]))),
        ("HIPFLAGS", lines.bare_line(hip_flags)),
        ("LDFLAGS", lines.bare_line(context.link_flags())),
    ];
    for (name, compiler) in [("CC", "clang"), ("CXX", "clang++"), ("HIPCXX", "clang++")] {
        // A tree with no clang leaves the host's compilers in place.
        values.extend(toolchain.compiler(compiler).ok().map(|path| (name, path.into())));
    }
    values.retain(|(name, _)| !context.variables.contains_key(std::ffi::OsStr::new(name)));
    values.into_iter().map(|(name, value)| paths::assignment(name, value)).collect()
}
