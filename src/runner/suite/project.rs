//! A CMake project, built with the staged clang. Its tests are CTest's, or the programs it made.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::bench::{Bench, test_name};
use super::file::Project;
use super::flag_line::FlagLines;
use super::trial::{Failure, Plan, Test};
use super::{Status, ctest};
use crate::format::pattern::Pattern;
use crate::model::elf::{Arch, Detail};
use crate::model::tree::Node;
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::progress::Phase;
use crate::sys::walk::{self, FileType};
use crate::sys::{Error, Result, environment, files};

/// Makes clang keep each compile's intermediate files beside its object file.
const KEEP_TEMPORARIES: &str = "CCC_OVERRIDE_OPTIONS=# +-save-temps=obj";

pub fn build(bench: &Bench<'_>, project: &Project, index: usize) -> Result<Vec<Test>> {
    let subdir = project.subdir.as_ref().map(|subdir| Path::new(&subdir.0));
    let source = bench.places.source.join(subdir.unwrap_or(Path::new("")));
    let label = [&project.name, &project.subdir].into_iter().flatten().next();
    let label = label.map_or(bench.suite.name.as_str(), |word| &word.0);
    // What stands for the project as a whole, and is the pattern of its tests.
    let mut whole = Test::missing(format!("{label} (build)"), String::new());
    let mut tests = Vec::new();

    let is_built_already = !source.join("CMakeLists.txt").exists();
    if is_built_already && !source.join(ctest::LIST).exists() {
        let cause = format!("{} has no CMakeLists.txt", show(&source));
        return Ok(vec![Test::missing(label.into(), cause)]);
    }
    let folder = if is_built_already {
        source.clone()
    } else {
        bench.output.build().join(format!("cmake-{index}"))
    };
    if !is_built_already {
        fs_err::create_dir_all(&folder)?;
        let mut lines = FlagLines::new(bench.harness.plain_name(&folder)?);
        let (configure, make) = commands(bench, project, &mut lines, &source, &folder)?;
        (whole.steps, whole.folder) = (lines.write(&folder)?, Some(folder.clone()));
        whole.steps.push(configure.clone());
        let configured = bench.announce(label, Phase::Configuring, || bench.build(&configure))?;
        if let Err(failure) = configured.and_then(|output| found_only_ours(bench, &folder, output))
        {
            return Ok(vec![Test { plan: Plan::Failed(failure), ..whole }]);
        }
        whole.steps.push(make.clone());
        // The tests that did get built still run.
        if let Err(failure) = bench.announce(label, Phase::Building, || bench.build(&make))? {
            let keeping =
                Invocation::new("env").arg(KEEP_TEMPORARIES).args(make.words).folder(&folder);
            tests.push(Test {
                plan: Plan::Failed(failure),
                keeping: Some(keeping),
                ..whole.clone()
            });
        }
    }

    let plans = match project.programs.is_empty() {
        true => ctest::list(bench, project, &folder)?,
        false => Ok(programs(&project.programs, &folder)?),
    };
    match plans {
        Err(failure) => tests.push(Test {
            name: format!("{label} (tests)"),
            plan: Plan::Failed(failure),
            ..whole
        }),
        Ok(plans) if plans.is_empty() && tests.is_empty() => {
            tests.push(Test::missing(
                label.into(),
                "the project has no tests, or none that match".into(),
            ));
        }
        Ok(plans) => {
            let named = plans
                .into_iter()
                .map(|(name, plan)| (test_name(project.name.as_ref(), name), plan));
            let wanted = named.filter(|(name, _)| bench.is_wanted(name));
            tests.extend(wanted.map(|(name, plan)| Test { name, plan, ..whole.clone() }));
        }
    }
    Ok(tests)
}

pub fn tool(name: &str) -> Result<PathBuf> {
    environment::find_program(name)
        .ok_or_else(|| Error::new(format!("this suite needs {name}: install the package cmake")))
}

/// Configure, and a build that goes on after an error.
fn commands(
    bench: &Bench<'_>,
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
        .args(["-G", generator, "--no-warn-unused-cli"])
        .args(defines(bench, project, lines)?.into_iter().map(define));
    let make = (cmake.args(["--build", ".", "-j", &bench.options.jobs.to_string()]))
        .args(project.targets.iter().flat_map(|target| ["--target", &target.0]))
        .arg("--")
        .args(keep_going);
    Ok((configure, make))
}

/// No build type is set: `Release` would switch off the tests' `assert`s.
fn defines(
    bench: &Bench<'_>,
    project: &Project,
    lines: &mut FlagLines,
) -> Result<BTreeMap<String, OsString>> {
    let toolchain = &bench.toolchain;
    let targets: Vec<String> = bench.places.targets.iter().map(ToString::to_string).collect();
    let settings: [(&[&str], OsString); 8] = [
        (&["CMAKE_C_COMPILER"], toolchain.compiler("clang")?.into()),
        (&["CMAKE_CXX_COMPILER", "CMAKE_HIP_COMPILER"], toolchain.compiler("clang++")?.into()),
        (
            &["CMAKE_PREFIX_PATH", "CMAKE_HIP_COMPILER_ROCM_ROOT", "ROCM_PATH", "ROCM_ROOT"],
            toolchain.root.clone().into(),
        ),
        (&["CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"], targets.join(";").into()),
        (&["HIP_PLATFORM"], "amd".into()),
        (&["CMAKE_CXX_FLAGS"], lines.line(bench.compile_flags(&[]))),
        (
            &["CMAKE_HIP_FLAGS"],
            lines.line([toolchain.hip_flags(), bench.compile_flags(&[])].concat()),
        ),
        (&["CMAKE_EXE_LINKER_FLAGS", "CMAKE_SHARED_LINKER_FLAGS"], lines.line(bench.link_flags())),
    ];
    let ours = settings
        .iter()
        .flat_map(|(names, value)| names.iter().map(|name| (name.to_string(), value.clone())));
    let mut defines: BTreeMap<String, OsString> = ours.collect();
    let own = project.defines.iter().map(|(name, value)| (&name.0, bench.places.expand(&value.0)));
    for (name, value) in
        own.chain(bench.options.defines.iter().map(|(name, value)| (name, value.into())))
    {
        let entry = defines.entry(name.clone()).or_default();
        match name.ends_with("_FLAGS") && !entry.is_empty() {
            true => entry.extend([OsStr::new(" "), &value]),
            false => *entry = value,
        }
    }
    Ok(defines)
}

/// HIP's CMake packages end their searches in `/opt/rocm`.
fn found_only_ours(bench: &Bench<'_>, folder: &Path, output: String) -> Result<(), Failure> {
    let cache =
        files::read(&folder.join("CMakeCache.txt"), 256 * files::MEGABYTE).unwrap_or_default();
    for line in String::from_utf8_lossy(&cache).lines() {
        let package = || line.split_once(":PATH=").filter(|(name, _)| name.ends_with("_DIR"));
        if let Some((name, path)) = line.split_once(":FILEPATH=").or_else(package)
            && Path::new(path).exists()
            && bench.harness.is_hosts(Path::new(path))
        {
            let cause = format!("CMake found the host's ROCm: {} = {}", show(name), show(path));
            return Err(Failure { status: Status::NotBuilt, cause, output });
        }
    }
    Ok(())
}

/// The programs that the build made. Each runs in its own folder, where its data is.
fn programs(patterns: &[Pattern], folder: &Path) -> Result<Vec<(OsString, Plan)>> {
    let is_program = |(path, kind): &(PathBuf, FileType)| {
        let is_other =
            crate::model::tree::is_named_like_a_library(path) || is_gpu_code(&folder.join(path));
        *kind == FileType::File
            && Pattern::any(patterns, path)
            && files::is_executable(&folder.join(path))
            && !is_other
    };
    let plan = |(path, _): (PathBuf, _)| {
        let program = folder.join(&path);
        let command = Invocation::new(&program).folder(paths::parent(&program));
        (path.into(), Plan::Program { command, expect: None })
    };
    Ok(walk::walk_all(folder)?.into_iter().filter(is_program).map(plan).collect())
}

/// The linker marks a code object executable too.
fn is_gpu_code(file: &Path) -> bool {
    let node = Node::read(Path::new("/"), file, FileType::File, Arch::NATIVE, Detail::Search);
    matches!(node, Node::Foreign)
}
