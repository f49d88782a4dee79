//! Source files that are each compiled to a program, which is the test.

use std::path::{Path, PathBuf};

use super::bench::{Bench, test_name};
use super::file::Programs;
use super::output::{self, slug};
use super::toolchain::offload_flags;
use super::trial::{Plan, Test};
use crate::format::pattern::Pattern;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::{Result, parallel, walk};

const EXTENSIONS: [&str; 5] = ["hip", "cpp", "cc", "cxx", "cu"];

pub fn build(bench: &Bench<'_>) -> Result<Vec<Test>> {
    let groups = &bench.suite.file.programs;
    let has_patterns = groups.iter().any(|group| !group.files.is_empty());
    let sources = if has_patterns { sources(&bench.places.source)? } else { Vec::new() };
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for group in groups {
        let mut files: Vec<&PathBuf> = group.named.iter().collect();
        for pattern in &group.files {
            let is_taken =
                |file: &&PathBuf| pattern.matches(file) && !Pattern::any(&group.exclude, file);
            let matched: Vec<_> = sources.iter().filter(is_taken).collect();
            let name = test_name(group.name.as_ref(), pattern.to_string());
            if matched.is_empty() && bench.is_wanted(&name) {
                let cause = format!("no source file in {} matches", show(&bench.places.source));
                unmatched.push(Test::missing(name, cause));
            }
            files.extend(matched);
        }
        files.sort();
        files.dedup();
        let named =
            files.into_iter().map(|file| (test_name(group.name.as_ref(), file), group, file));
        chosen.extend(named.filter(|(name, ..)| bench.is_wanted(name)));
    }
    let mut tests =
        parallel::try_map(&chosen, bench.options.jobs, |index, (name, group, file)| {
            bench.announce(name, Phase::Compiling, || compile(bench, name, group, file, index))
        })?;
    tests.extend(unmatched);
    Ok(tests)
}

/// Every source file below `root`, but none that an earlier run or another tool left there.
fn sources(root: &Path) -> Result<Vec<PathBuf>> {
    let all: Vec<PathBuf> = walk::walk(root)?.into_iter().map(|(path, _)| path).collect();
    let marked = all.iter().filter(|path| output::is_marker(path)).map(|path| paths::parent(path));
    let generated: Vec<&Path> = marked.filter(|folder| !folder.as_os_str().is_empty()).collect();
    let is_source = |path: &&PathBuf| {
        path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known))
            && !generated.iter().any(|folder| path.starts_with(folder))
            && root.join(path).is_file()
    };
    Ok(all.iter().filter(is_source).cloned().collect())
}

fn compile(
    bench: &Bench<'_>,
    name: &str,
    group: &Programs,
    file: &Path,
    index: usize,
) -> Result<Test> {
    let stem = slug(&show(file.file_stem().unwrap_or_default()));
    let folder = bench.output.build().join(format!("{index}-{stem}"));
    fs_err::create_dir_all(&folder)?;
    let program = folder.join(stem);
    // The flags come after the file, so that libraries among them are linked.
    let compiler = Invocation::new(bench.toolchain.compiler("clang++")?)
        .args(offload_flags(&bench.places.targets))
        .args(bench.toolchain.hip_flags())
        .args(["-x", "hip"])
        .arg(bench.places.source.join(file))
        .args(["-x", "none"])
        .args(bench.compile_flags(&group.flags))
        .args(bench.link_flags())
        .arg("-lamdhip64")
        .folder(&folder);
    let step = compiler.clone().arg("-o").arg(&program);
    let plan = match bench.build(&step)? {
        Ok(_) => {
            let arguments = group.args.iter().map(|word| bench.places.expand(&word.0));
            let command = Invocation::new(program).args(arguments).folder(&folder);
            Plan::Program { command, expect: group.expect.clone() }
        }
        Err(failure) => Plan::Failed(failure),
    };
    let keeping = compiler.args(["-save-temps", "-o", "with-temps"]);
    Ok(Test {
        name: name.into(),
        plan,
        steps: vec![step],
        keeping: Some(keeping),
        folder: Some(folder),
    })
}
