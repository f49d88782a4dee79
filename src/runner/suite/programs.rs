//! Source files that are each compiled to a program, which is the test.

use std::path::{Path, PathBuf};

use super::context::{Context, test_name};
use super::file::Programs;
use super::options::Goal;
use super::output::slug;
use super::plan::{Build, Kind, Part, Test};
use super::source;
use super::toolchain::offload_flags;
use crate::format::pattern::Pattern;
use crate::report::verdict::Scope;
use crate::runner::evidence::commands::LIST_HEADERS;
use crate::sys::paths::show;
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::{Result, files, parallel};

const EXTENSIONS: [&str; 5] = ["hip", "cpp", "cc", "cxx", "cu"];

pub fn build(context: &Context<'_>) -> Result<Vec<Part>> {
    let groups = &context.suite.file.programs;
    let has_patterns = groups.iter().any(|group| !group.files.is_empty());
    let sources = if has_patterns { sources(&context.places.source)? } else { Vec::new() };
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for group in groups {
        let mut files: Vec<&PathBuf> = group.named.iter().collect();
        for pattern in &group.files {
            let is_taken = |file: &&PathBuf| {
                pattern.matches(file)
                    && !Pattern::any(&group.exclude, file)
                    && !group.left_to_lit.iter().any(|folder| file.starts_with(folder))
            };
            let matched: Vec<_> = sources.iter().filter(is_taken).collect();
            let name = test_name(group.name.as_ref(), pattern.to_string());
            if matched.is_empty() && group.left_to_lit.is_empty() && context.is_wanted(&name) {
                let cause = format!("no source file in {} matches", show(&context.places.source));
                unmatched.push(Part::no_tests(name, cause));
            }
            files.extend(matched);
        }
        files.sort();
        files.dedup();
        let named =
            files.into_iter().map(|file| (test_name(group.name.as_ref(), file), group, file));
        chosen.extend(named.filter(|(name, ..)| context.is_wanted(name)));
    }
    let mut parts =
        parallel::try_map(&chosen, context.options.jobs, |index, (name, group, file)| {
            compile(context, name, group, file, index)
        })?;
    parts.extend(unmatched);
    Ok(parts)
}

fn sources(root: &Path) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for (path, _) in source::entries(root)? {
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
) -> Result<Part> {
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
    let arguments = group.args.iter().map(|word| context.places.expand(&word.0));
    let command = Invocation::new(program).args(arguments).folder(&folder);
    let mut test = Test::new(name.into(), Kind::Program { expect: group.expect.clone() }, command);
    if context.options.goal != Goal::List {
        let verdict = context.announce(name, Phase::Compiling, || context.build(&step))?;
        if verdict.status.is_failure() {
            test = Test::decided(name.into(), verdict, Scope::Test);
        }
    }
    let with_temporaries = Some(compiler.args(["-save-temps", LIST_HEADERS, "-o", "with-temps"]));
    let source = Some(context.places.source.join(file));
    let build = Build {
        steps: vec![step],
        with_temporaries,
        folder: Some(folder),
        source,
        ..Build::default()
    };
    Ok(Part { tests: vec![test], build })
}
