//! Source files that are each compiled to a program, which is the test.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::context::{Context, test_name};
use super::file::Programs;
use super::output::{self, slug};
use super::plan::{Build, Job, Work};
use super::toolchain::offload_flags;
use crate::format::pattern::Pattern;
use crate::report::verdict::{Status, TestResult};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::{Result, files, parallel, walk};

const EXTENSIONS: [&str; 5] = ["hip", "cpp", "cc", "cxx", "cu"];

pub fn build(context: &Context<'_>) -> Result<Vec<Job>> {
    let groups = &context.suite.file.programs;
    let has_patterns = groups.iter().any(|group| !group.files.is_empty());
    let sources = if has_patterns { sources(&context.places.source)? } else { Vec::new() };
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for group in groups {
        let mut files: Vec<&PathBuf> = group.named.iter().collect();
        for pattern in &group.files {
            let is_taken =
                |file: &&PathBuf| pattern.matches(file) && !Pattern::any(&group.exclude, file);
            let matched: Vec<_> = sources.iter().filter(is_taken).collect();
            let name = test_name(group.name.as_ref(), pattern.to_string());
            if matched.is_empty() && context.is_wanted(&name) {
                let cause = format!("no source file in {} matches", show(&context.places.source));
                unmatched.push(Job::no_tests(name, cause));
            }
            files.extend(matched);
        }
        files.sort();
        files.dedup();
        let named =
            files.into_iter().map(|file| (test_name(group.name.as_ref(), file), group, file));
        chosen.extend(named.filter(|(name, ..)| context.is_wanted(name)));
    }
    let mut jobs =
        parallel::try_map(&chosen, context.options.jobs, |index, (name, group, file)| {
            context.announce(name, Phase::Compiling, || compile(context, name, group, file, index))
        })?;
    jobs.extend(unmatched);
    Ok(jobs)
}

/// Every source file below `root`, but none that an earlier run or another tool left there.
fn sources(root: &Path) -> Result<Vec<PathBuf>> {
    let all = walk::walk(root)?;
    let marked = all.iter().map(|(path, _)| path).filter(|path| output::is_marker(path));
    let generated = marked.map(|path| paths::parent(path).to_owned());
    let generated: Vec<PathBuf> =
        generated.filter(|folder| !folder.as_os_str().is_empty()).collect();
    let mut sources = Vec::new();
    for (path, kind) in all {
        if generated.iter().any(|folder| path.starts_with(folder)) {
            continue;
        }
        // A folder that cannot be listed may hold the test that fails.
        kind?;
        if path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known))
            && files::optional(fs_err::metadata(root.join(&path)))?
                .is_some_and(|found| found.is_file())
        {
            sources.push(path);
        }
    }
    Ok(sources)
}

fn compile(
    context: &Context<'_>,
    name: &str,
    group: &Programs,
    file: &Path,
    index: usize,
) -> Result<Job> {
    let stem = slug(&show(file.file_stem().unwrap_or_default()));
    let folder = context.output.build().join(format!("{index}-{stem}"));
    fs_err::create_dir_all(&folder)?;
    let program = folder.join(stem);
    // The flags come after the file, so that libraries among them are linked.
    let compiler = Invocation::new(context.toolchain.compiler("clang++")?)
        .args(offload_flags(&context.places.targets))
        .args(context.toolchain.hip_flags())
        .args(["-x", "hip"])
        .arg(context.places.source.join(file))
        .args(["-x", "none"])
        .args(context.compile_flags(&group.flags))
        .args(context.link_flags())
        .arg("-lamdhip64")
        .folder(&folder);
    let step = compiler.clone().arg("-o").arg(&program);
    let work = match context.build(&step)? {
        verdict if verdict.status == Status::Passed => {
            let arguments = group.args.iter().map(|word| context.places.expand(&word.0));
            let command = Invocation::new(program).args(arguments).folder(&folder);
            Work::Program { name: name.into(), command, expect: group.expect.clone() }
        }
        verdict => Work::Decided(TestResult::new(name, verdict, Duration::ZERO)),
    };
    let with_temporaries = Some(compiler.args(["-save-temps", "-o", "with-temps"]));
    Ok(Job { work, build: Build { steps: vec![step], with_temporaries, folder: Some(folder) } })
}
