//! Folders that are built and run by shell text, such as `make` and `./example`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::context::{Context, test_name};
use super::file::Script;
use super::flag_line::FlagLines;
use super::options::Goal;
use super::plan::{Build, Kind, Part, Test};
use super::toolchain::offload_flags;
use crate::format::pattern::Pattern;
use crate::report::verdict::Scope;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::walk::{self, FileType};
use crate::sys::{Result, parallel};

pub fn build(context: &Context<'_>) -> Result<Vec<Part>> {
    if context.suite.file.script.is_empty() {
        return Ok(Vec::new());
    }
    // Make builds beside its sources, and may reach for `../common`.
    let top = context.working_copy()?;
    let below = walk::walk_all(&top)?.into_iter().filter(|(_, kind)| *kind == FileType::Folder);
    let all: Vec<PathBuf> =
        [PathBuf::new()].into_iter().chain(below.map(|(path, _)| path)).collect();
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for table in &context.suite.file.script {
        let mut folders = Vec::new();
        for glob in &table.folders {
            let is_taken =
                |path: &&PathBuf| glob.matches(path) && !Pattern::any(&table.exclude, path);
            let (count, name) = (folders.len(), test_name(table.name.as_ref(), &glob.text));
            folders.extend(all.iter().filter(is_taken));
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
        let named = folders.into_iter().map(|folder| (name(folder), table, top.join(folder)));
        chosen.extend(named.filter(|(name, ..)| context.is_wanted(name)));
    }

    let mut lines = FlagLines::new(context.harness.plain_name(&context.output.build())?);
    let compilers = compilers(context, &mut lines);
    let shared = Shared { top: &top, compilers, steps: lines.write(&top)? };
    let mut parts =
        parallel::try_map(&chosen, context.options.jobs, |_, (name, table, folder)| {
            build_one(context, &shared, name, table, folder)
        })?;
    parts.extend(unmatched);
    Ok(parts)
}

struct Shared<'a> {
    top: &'a Path,
    /// Assignments for a build.
    compilers: Vec<OsString>,
    /// Those that write the files which the assignments name.
    steps: Vec<Invocation>,
}

fn build_one(
    context: &Context<'_>,
    shared: &Shared<'_>,
    name: &str,
    table: &Script,
    folder: &Path,
) -> Result<Part> {
    // A placeholder becomes a variable, so that no path is ever read as shell text.
    let (mut variables, mut references) = (Vec::new(), Vec::new());
    for (word, value) in context.places.values(shared.top) {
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
    let mut build = Build { folder: Some(folder.into()), ..Build::default() };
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
