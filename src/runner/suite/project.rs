//! A CMake project, built with the staged clang. Its tests are CTest's, or the programs it made.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::context::{Context, test_name};
use super::file::Project;
use super::flag_line::FlagLines;
use super::plan::{Build, Kind, Part, Test};
use crate::cmake::cmake_cache::{self, Among};
use crate::cmake::ctest::{self, CTest, Declarations, Declared, Links, Regex, Text};
use crate::format::pattern::Pattern;
use crate::model::elf::{Arch, Detail};
use crate::model::tree::Node;
use crate::report::verdict::{Scope, Status};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, environment, files};

/// Makes clang keep each compile's intermediate files beside its object file.
const KEEP_TEMPORARIES: &str = "CCC_OVERRIDE_OPTIONS=# +-save-temps=obj";

pub fn build(context: &Context<'_>, project: &Project, index: usize) -> Result<Vec<Part>> {
    let subdir = project.subdir.as_ref().map(|subdir| Path::new(&subdir.0));
    let source = context.places.source.join(subdir.unwrap_or(Path::new("")));
    let label = [&project.name, &project.subdir].into_iter().flatten().next();
    let label = label.map_or(context.suite.name.as_str(), |word| &word.0);
    let (mut parts, mut build) = (Vec::new(), Build::default());
    let failed_build = |verdict, scope, build| Part {
        tests: vec![Test::decided(format!("{label} (build)"), verdict, scope)],
        build,
    };

    let folder = if source.join("CMakeLists.txt").exists() {
        let folder = context.output.build().join(format!("cmake-{index}"));
        fs_err::create_dir_all(&folder)?;
        let mut lines = FlagLines::new(context.harness.plain_name(&folder)?);
        let (configure, make) = commands(context, project, &mut lines, &source, &folder)?;
        (build.steps, build.folder) = (lines.write(&folder)?, Some(folder.clone()));
        build.steps.push(configure.clone());
        let mut verdict =
            context.announce(label, Phase::Configuring, || context.build(&configure))?;
        if verdict.status == Status::Passed
            && let Some(leak) = host_rocm_in_cache(context, &folder)?
        {
            (verdict.status, verdict.detail) = (Status::NotBuilt, leak);
        }
        if verdict.status.is_failure() {
            return Ok(vec![failed_build(verdict, Scope::Whole, build)]);
        }
        build.steps.push(make.clone());
        let verdict = context.announce(label, Phase::Building, || context.build(&make))?;
        // The tests that did get built still run.
        if verdict.status.is_failure() {
            let again = Invocation::new("env").arg(KEEP_TEMPORARIES).args(make.words);
            let build = Build { with_temporaries: Some(again.folder(&folder)), ..build.clone() };
            parts.push(failed_build(verdict, Scope::Build, build));
        }
        folder
    } else if source.join(ctest::TEST_FILE).exists() {
        source
    } else {
        let cause = format!("{} has no CMakeLists.txt", show(&source));
        return Ok(vec![Part::no_tests(label.into(), cause)]);
    };

    let tests = match project.programs.is_empty() {
        true => ctest_tests(context, project, label, folder, index)?,
        false => programs(context, project, &folder)?,
    };
    if tests.iter().any(|test| test.is_chosen) {
        parts.push(Part { tests, build });
    } else if parts.is_empty() {
        let cause = "the project has no tests, or none that match";
        parts.push(Part::no_tests(label.into(), cause.into()));
    }
    Ok(parts)
}

fn ctest_tests(
    context: &Context<'_>,
    project: &Project,
    label: &str,
    build: PathBuf,
    index: usize,
) -> Result<Vec<Test>> {
    let folder = context.output.build().join(format!("ctest-{index}"));
    let ctest = CTest { program: tool("ctest")?, build: fs_err::canonicalize(build)?, folder };
    if !ctest.build.join(ctest::TEST_FILE).exists() {
        return Ok(Vec::new());
    }
    let listed = context.build(&ctest.evaluation()?)?;
    if listed.status.is_failure() {
        return Ok(vec![Test::decided(format!("{label} (tests)"), listed, Scope::Whole)]);
    }
    let Declarations { tests, before, after } = ctest.declarations()?;
    files::remove(&ctest.folder)?;
    let [include, exclude] =
        [&project.tests, &project.exclude].map(|regex| Regex::new(&regex.as_ref()?.0));
    let test = |Declared { number, words, folder, mut links, rules }| {
        let is_found = |regex: &Regex| regex.is_found(links.name.0.as_encoded_bytes());
        let is_chosen =
            include.as_ref().is_none_or(is_found) && !exclude.as_ref().is_some_and(is_found);
        // One that picks or counts its GPUs itself must find them free.
        links.is_serial |= links.has_resource_groups;
        let own = rules.changes(&Default::default()).unwrap_or_default().0;
        links.is_serial |= own.keys().any(|name| name.ends_with("_VISIBLE_DEVICES"));
        let name = test_name(project.name.as_ref(), &links.name);
        let command =
            Invocation::default().args(words.into_iter().map(|word| word.0)).folder(folder);
        let test = Test::new(name, Kind::Ctest(Box::new(rules)), command);
        Test { links, is_chosen, repeat: Some(ctest.alone(number)), ..test }
    };
    let mut tests: Vec<Test> = tests.into_iter().map(test).collect();
    tests.sort_by(|a, b| b.links.cost.total_cmp(&a.links.cost));
    add_hooks(&mut tests, label, &before, &after, &ctest.build);
    Ok(tests)
}

/// Makes the commands of `CTestCustom.cmake` a fixture that every test requires.
fn add_hooks(tests: &mut Vec<Test>, label: &str, before: &[Text], after: &[Text], folder: &Path) {
    let fixture = Text("CTestCustom.cmake".into());
    tests.iter_mut().for_each(|test| {
        test.links.requires.extend((before.len() + after.len() > 0).then(|| fixture.clone()));
    });
    let sets_up = Links { sets_up: vec![fixture.clone()], ..Links::default() };
    let cleans_up = Links { cleans_up: vec![fixture], ..Links::default() };
    for (when, lines, links) in [("before", before, sets_up), ("after", after, cleans_up)] {
        if !lines.is_empty() {
            let shell = Invocation::new("/bin/sh").args([
                "-ec",
                r#"for line; do eval "$line"; done"#,
                "sh",
            ]);
            let command = shell.args(lines.iter().map(|line| &line.0)).folder(folder);
            let test = Test::new(
                format!("{label} ({when} the tests)"),
                Kind::Ctest(Box::default()),
                command,
            );
            tests.push(Test { links, is_chosen: false, is_hook: true, ..test });
        }
    }
}

fn tool(name: &str) -> Result<PathBuf> {
    environment::find_program(name)
        .ok_or_else(|| Error::new(format!("this suite needs {name}: install the package cmake")))
}

/// Configure, and a build that goes on after an error.
fn commands(
    context: &Context<'_>,
    project: &Project,
    lines: &mut FlagLines,
    source: &Path,
    folder: &Path,
) -> Result<(Invocation, Invocation)> {
    let (generator, keep_going): (_, &[&str]) = match environment::find_program("ninja") {
        Some(_) => ("Ninja", &["-k", "0"]),
        None => ("Unix Makefiles", &["-k"]),
    };
    let cmake = Invocation::new(tool("cmake")?).folder(folder);
    let define = |(name, value): (String, OsString)| paths::assignment(format!("-D{name}"), value);
    let configure = (cmake.clone().arg("-S").arg(source).arg("-B").arg(folder))
        .args(["-G", generator])
        .args(defines(context, project, lines)?.into_iter().map(define));
    let make = (cmake.args(["--build", ".", "-j", &context.options.jobs.to_string()]))
        .args(project.targets.iter().flat_map(|target| ["--target", &target.0]))
        .arg("--")
        .args(keep_going);
    Ok((configure, make))
}

/// No build type is set: `Release` would switch off the tests' `assert`s.
fn defines(
    context: &Context<'_>,
    project: &Project,
    lines: &mut FlagLines,
) -> Result<BTreeMap<String, OsString>> {
    let toolchain = &context.toolchain;
    let targets: Vec<String> = context.places.targets.iter().map(ToString::to_string).collect();
    let settings: [(&[&str], OsString); 8] = [
        (&["CMAKE_C_COMPILER"], toolchain.compiler("clang")?.into()),
        (&["CMAKE_CXX_COMPILER", "CMAKE_HIP_COMPILER"], toolchain.compiler("clang++")?.into()),
        (
            &["CMAKE_PREFIX_PATH", "CMAKE_HIP_COMPILER_ROCM_ROOT", "ROCM_PATH", "ROCM_ROOT"],
            toolchain.root.clone().into(),
        ),
        (&["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"], targets.join(";").into()),
        (&["HIP_PLATFORM"], "amd".into()),
        (&["CMAKE_CXX_FLAGS"], lines.line(context.compile_flags(&[]))),
        (
            &["CMAKE_HIP_FLAGS"],
            lines.line([toolchain.hip_flags(), context.compile_flags(&[])].concat()),
        ),
        (
            &["CMAKE_EXE_LINKER_FLAGS", "CMAKE_SHARED_LINKER_FLAGS"],
            lines.line(context.link_flags()),
        ),
    ];
    let ours = settings
        .iter()
        .flat_map(|(names, value)| names.iter().map(|name| (name.to_string(), value.clone())));
    let mut defines: BTreeMap<String, OsString> = ours.collect();
    let own =
        project.defines.iter().map(|(name, value)| (&name.0, context.places.expand(&value.0)));
    let given = context.options.defines.iter();
    for (name, value) in own.chain(given.map(|(name, value)| (name, context.places.expand(value))))
    {
        let entry = defines.entry(name.clone()).or_default();
        match name.ends_with("_FLAGS") && !entry.is_empty() {
            true => entry.extend([OsStr::new(" "), &value]),
            false => *entry = value,
        }
    }
    Ok(defines)
}

/// What is wrong, if CMake found a piece of the host's ROCm: HIP's packages search `/opt/rocm` last.
fn host_rocm_in_cache(context: &Context<'_>, folder: &Path) -> Result<Option<String>> {
    let is_hosts = |path: &Path| path.exists() && context.harness.watch.others.holds(path);
    let found = cmake_cache::variables_naming(folder, Among::SearchResults, &[], &is_hosts)?;
    Ok(found.first().map(|variable| format!("CMake found the host's ROCm: {variable}")))
}

/// The programs that the build made. Each runs in its own folder, where its data is.
fn programs(context: &Context<'_>, project: &Project, folder: &Path) -> Result<Vec<Test>> {
    let is_program = |(path, kind): &(PathBuf, FileType)| {
        *kind == FileType::File
            && Pattern::any(&project.programs, path)
            && files::is_executable(&folder.join(path))
            && !crate::model::tree::is_named_like_a_library(path)
            && !is_gpu_code(&folder.join(path))
    };
    let test = |(path, _): (PathBuf, _)| {
        let (name, program) = (test_name(project.name.as_ref(), &path), folder.join(&path));
        let arguments = project.args.iter().map(|word| context.places.expand(&word.0));
        let command = Invocation::new(&program).args(arguments).folder(paths::parent(&program));
        Test::new(name, Kind::Program { expect: None }, command)
    };
    Ok(walk::walk_all(folder)?.into_iter().filter(is_program).map(test).collect())
}

/// The linker marks a code object executable too.
fn is_gpu_code(file: &Path) -> bool {
    let node = Node::read(Path::new("/"), file, FileType::File, Arch::NATIVE, Detail::Search);
    matches!(node, Node::Foreign)
}
