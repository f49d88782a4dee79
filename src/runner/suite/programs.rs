//! Source files that are each compiled to a program, which is the test.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::context::{Context, test_name};
use super::file::Programs;
use super::options::Goal;
use super::output::{slug, test_name_of};
use super::plan::{Build, Kind, Part, Test};
use super::source;
use super::toolchain::offload_flags;
use crate::format::pattern::Pattern;
use crate::report::verdict::{Scope, Status};
use crate::runner::evidence::comgr::LIST_HEADERS;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::{Event, Phase};
use crate::sys::walk::FileType;
use crate::sys::{Result, files, parallel};

const EXTENSIONS: [&str; 5] = ["hip", "cpp", "cc", "cxx", "cu"];
/// A link may lead to a whole disk.
const LINKED_ENTRY_LIMIT: usize = 10_000;

/// `lits` are the suite's folders of lit tests. One that has programs instead is dropped.
pub fn build(context: &Context<'_>, lits: &mut Vec<Part>) -> Result<Vec<Part>> {
    let groups = &context.suite.file.programs;
    let root = |group: &Programs| context.places.source.join(&group.within);
    let with_patterns = groups.iter().find(|group| !group.files.is_empty());
    let mut sources =
        with_patterns.map_or(Ok(Vec::new()), |group| sources(context, &root(group)))?;
    if let Some(group) = with_patterns.filter(|group| !group.left_to_lit.is_empty()) {
        leave_to_lit(&root(group), &group.left_to_lit, &mut sources, lits)?;
    }
    let (mut chosen, mut unmatched) = (Vec::new(), Vec::new());
    for group in groups {
        let mut files: Vec<&PathBuf> = group.named.iter().collect();
        for pattern in &group.files {
            let is_taken =
                |file: &&PathBuf| pattern.matches(file) && !Pattern::any(&group.exclude, file);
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

/// In the `folders` of lit, a source stays only if it is a whole program that lit passes over.
fn leave_to_lit(
    root: &Path,
    folders: &[PathBuf],
    sources: &mut Vec<PathBuf>,
    lits: &mut Vec<Part>,
) -> Result<()> {
    let tests = lits.iter().flat_map(|part| &part.tests);
    let listed: HashSet<&str> = tests.map(|test| test.key().1).collect();
    let mut kept = Vec::new();
    for file in sources.drain(..) {
        let has = |text: &str| files::contains(&root.join(&file), text.as_bytes());
        let is_lits = folders.iter().any(|folder| file.starts_with(folder))
            && (listed.contains(paths::name(&file))
                || file.iter().any(|part| part == "Inputs")
                || has("RUN:")?
                || !has("main")?);
        kept.extend((!is_lits).then_some(file));
    }
    *sources = kept;
    let has_none = |test: &Test| matches!(test.kind, Kind::Decided { status: Status::NoTests, .. });
    lits.retain(|part| sources.is_empty() || !part.tests.iter().all(has_none));
    Ok(())
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known))
}

/// Whether a pattern would take a file below `link`, if patterns followed links to folders.
fn hides_tests(groups: &[Programs], root: &Path, link: &Path) -> bool {
    let is_taken = |file: &Path| {
        let mut own = groups.iter().filter(|group| group.left_to_lit.is_empty());
        own.any(|group| Pattern::any(&group.files, file) && !Pattern::any(&group.exclude, file))
    };
    let below = walkdir::WalkDir::new(root.join(link)).min_depth(1).into_iter();
    below
        .take(LINKED_ENTRY_LIMIT)
        .flatten()
        .any(|entry| is_source(entry.path()) && entry.path().strip_prefix(root).is_ok_and(is_taken))
}

fn sources(context: &Context<'_>, root: &Path) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for (path, kind) in source::entries(root)? {
        if kind == FileType::Link && hides_tests(&context.suite.file.programs, root, &path) {
            let text = format!("no source file is taken through the link {}", show(&path));
            (context.progress)(Event::Warning(&text));
        }
        if is_source(&path)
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
    files::write(&test_name_of(&folder), name.as_bytes(), 0o644)?;
    let program = folder.join(stem);
    // The flags come after the file, so that libraries among them are linked.
    let compiler = Invocation::new(context.toolchain.compiler("clang++")?)
        .args(offload_flags(&context.places.targets))
        .args(context.toolchain.hip_flags())
        .args(["-x", "hip"])
        .arg(context.places.source.join(&group.within).join(file))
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
