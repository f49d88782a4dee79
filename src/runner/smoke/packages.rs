//! Has the real CMake find each package of the tree.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::report::Status;
use crate::inspect::verify::references::packages::{self, Package};
use crate::model::rocm;
use crate::report::{RuleId, Topic, TopicId};
use crate::runner::probe::Failure;
use crate::sys::paths::{self, show};
use crate::sys::process::{Finished, Invocation};
use crate::sys::{Result, environment};

pub const TOPIC: Topic = Topic {
    id: TopicId::Step("packages"),
    finds: "a CMake package that the machine's CMake cannot find in the tree, or cannot link",
    why: "`stage verify` follows only the lines of a package that are sure to be reached. This \
          step configures a project that finds each package and links its targets, with the \
          tree's clang if it has one; nothing is built. It is skipped on a machine without CMake \
          or a compiler, and for a package that needs one from outside ROCm that is not installed. \
          A package that is not ROCm's fails only for want of a file.",
    fix: "run `stage verify`, and install what CMake names.",
};

/// How CMake and the files that it generates say that a file is missing.
const OF_MISSING_FILES: [&str; 4] = [
    "could not find requested file",
    "could not find load file",
    "non-existent path",
    "does not exist",
];
const PROJECT: &str = include_str!("find_each.cmake");

pub fn run(context: &mut Context<'_>) -> Result<()> {
    let mut all = packages::all(&context.tree);
    all.retain(|package| context.tree.has(&package.config));
    if all.is_empty() {
        return Ok(());
    }
    let Some(program) = environment::find_program("cmake") else {
        context.skip(&TOPIC, "this machine has no cmake");
        return Ok(());
    };
    context.write("CMakeLists.txt", PROJECT)?;
    let cmake = CMake { program, root: context.harness.plain_name(&context.tree.root)? };
    // One run serves a sound tree. Only a failure has to be traced to its package.
    if cmake.configure(context, &all)?.ending.is_success() {
        all.iter().for_each(|package| conclude(context, package, Ok(())));
        return Ok(());
    }
    let alone = cmake.configure(context, &[])?;
    if !alone.ending.is_success() {
        let said = one_line(&first_error(&alone.output));
        context.skip(&TOPIC, format!("CMake configures no C++ project here: {}", show(said)));
        return Ok(());
    }
    for package in &all {
        let finished = cmake.configure(context, std::slice::from_ref(package))?;
        let output = first_error(&finished.output).replace(&show(cmake.root.join("")), "");
        if finished.ending.is_success() {
            conclude(context, package, Ok(()));
        } else if let Some(other) = absent_package(&output).filter(|name| !rocm::is_project(name)) {
            let why = format!("it needs the package {}, which this machine lacks", show(other));
            context.step(&TOPIC, show(&package.name), Status::Skipped, why);
        } else if is_excepted(context, &output) {
            let why = "it fails, and an exception for cmake-package covers that";
            context.step(&TOPIC, show(&package.name), Status::Skipped, why);
        } else if !rocm::is_project(&package.name) && !misses_a_file(&output) {
            // It may want components, options or languages that only its users know.
            let why = format!("it takes no plain find_package: {}", show(one_line(&output)));
            context.step(&TOPIC, show(&package.name), Status::Skipped, why);
        } else if output.is_empty() {
            conclude(context, package, Err(Failure::of(&finished)));
        } else {
            conclude(
                context,
                package,
                Err(Failure { output, ..Failure::new("find_package fails") }),
            );
        }
    }
    Ok(())
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn misses_a_file(error: &str) -> bool {
    OF_MISSING_FILES.iter().any(|words| one_line(error).contains(words))
}

/// Whether the tree's policy excuses the file that CMake stops in, or one beside it.
fn is_excepted(context: &Context<'_>, error: &str) -> bool {
    let place = error.strip_prefix("CMake Error at ").and_then(|rest| rest.split_once(':'));
    place.is_some_and(|(file, _)| {
        let mut beside = context.tree.below(paths::parent(Path::new(file)));
        beside.any(|(path, _)| context.manifest.policy.has_exception(RuleId::CmakePackage, path))
    })
}

fn conclude(context: &mut Context<'_>, package: &Package, result: Result<(), Failure>) {
    // A package fails with each one that it needs, and CMake then starts with the same words.
    let cause = |failure: &Failure| failure.output.lines().take(3).map(show).collect::<Vec<_>>();
    match result {
        Err(failure) if context.has_reported(&cause(&failure)) => {
            context.step(&TOPIC, show(&package.name), Status::Failed, failure.cause);
        }
        result => {
            let result = result.map(|()| "CMake finds it".into());
            context.conclude(&TOPIC, show(&package.name), &package.config, result);
        }
    }
}

struct CMake {
    program: PathBuf,
    /// The tree, by a name that CMake's lists can hold.
    root: PathBuf,
}

impl CMake {
    fn configure(&self, context: &mut Context<'_>, packages: &[Package]) -> Result<Finished> {
        let folder = |package: &Package| self.root.join(paths::parent(&package.config));
        let names: Vec<&str> = packages.iter().map(|package| &*package.name).collect();
        let folders: Vec<_> = packages.iter().map(|own| folder(own).into_os_string()).collect();
        let mut command = Invocation::new(&self.program)
            .args(["-S.", "-Bpackages", "-Wno-dev", "-Wno-deprecated", "--no-warn-unused-cli"])
            // The `build` step tries the compiler, and each try here would cost as much again.
            .args(["-DCMAKE_C_COMPILER_WORKS=1", "-DCMAKE_CXX_COMPILER_WORKS=1"])
            .arg(paths::assignment("-DCMAKE_PREFIX_PATH", &self.root))
            .arg(paths::assignment("-DNAMES", names.join(";")))
            .arg(paths::assignment("-DFOLDERS", folders.join(";".as_ref())));
        if environment::find_program("make").is_none() {
            command = command.arg("-GNinja");
        }
        for (language, name) in [("C", "clang"), ("CXX", "clang++")] {
            if let Some(clang) = context.harness.tree.clang(name) {
                let clang: &Path =
                    &self.root.join(paths::relative(&context.harness.tree.root, &clang));
                command =
                    command.arg(paths::assignment(format!("-DCMAKE_{language}_COMPILER"), clang));
            }
        }
        context.run_tool(command)
    }
}

/// CMake's first error, without the calls that led to it.
fn first_error(output: &str) -> String {
    let mut lines = output.lines().skip_while(|line| !line.starts_with("CMake Error"));
    let first = lines.next();
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with(' '));
    let text = first.into_iter().chain(rest).map(str::trim).filter(|line| !line.is_empty());
    text.take(10).collect::<Vec<_>>().join("\n")
}

/// The package that CMake says it cannot find.
fn absent_package(error: &str) -> Option<&str> {
    let words: Vec<&str> = error.split_whitespace().collect();
    words.windows(3).find_map(|three| match *three {
        ["NOT", "find", name] | ["provided", "by", name] => {
            Some(name.trim_matches(['"', ',', ':']))
        }
        _ => None,
    })
}
