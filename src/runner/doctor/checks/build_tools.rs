use std::path::{Path, PathBuf};
use std::time::Duration;

use super::prelude::*;
use crate::model::rocm;
use crate::model::toolchain::Toolchain;
use crate::sys::process::Invocation;

const ID: TopicId = TopicId::Check("build-tools");
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub const CHECK: Check = Check {
    topic: Topic {
        id: ID,
        finds: "a compiler or build tool that is missing or does not start",
        why: "Prebuilt stacks, `stage run` and `stage smoke` need none of them, so a missing one \
              is a note. Source stacks and CMake suites need them all. They are found as `stage \
              build` finds them: `CC`, `CXX` and `CMAKE` count, and a ROCm's own folders do not.\n\n\
              clang takes its C++ headers from the newest GCC that is installed. If that one has \
              none, no HIP program compiles: `'cmath' file not found`. That is a warning, unless \
              the tree has no compiler.\n\n\
              So is a machine that does not let `stage build` trace what a build reads, if it has \
              CMake.",
        fix: "install the packages that the finding names.",
    },
    run,
};

struct Tool<'a> {
    name: &'static str,
    /// The variable that can name another.
    variable: Option<&'static str>,
    /// In Debian, and in Fedora.
    packages: (&'static str, &'static str),
    found: Option<&'a Path>,
}

fn run(machine: &Machine<'_>) -> Outcome {
    let (summary, mut findings) = tools(machine);
    if machine.tree.as_ref().is_none_or(|tree| rocm::compiler(tree).is_some()) {
        findings.extend(lacks_cxx_headers(machine));
    }
    (summary, findings)
}

/// Follows clang: it takes the highest version of GCC that has `crtbegin.o`.
fn lacks_cxx_headers(machine: &Machine<'_>) -> Option<Finding> {
    let host = machine.host;
    let is_native = |triple: &PathBuf| {
        let name = paths::name(triple);
        name.starts_with(std::env::consts::ARCH) && name.contains("linux")
    };
    let triples =
        ["/usr/lib/gcc", "/usr/lib64/gcc"].iter().flat_map(|folder| host.list_if_open(folder));
    let installs = triples.filter(is_native).flat_map(|triple| host.list_if_open(triple));
    let versioned = installs.filter_map(|gcc| {
        let numbers = paths::name(&gcc).split('.').map(|digits| digits.parse().ok());
        let version: Vec<u32> = numbers.collect::<Option<_>>()?;
        host.real(gcc.join("crtbegin.o")).map(|_| (version, gcc))
    });
    let (version, gcc) = versioned.max()?;
    let (major, usual) = (version[0], Path::new("/usr/include/c++").join(paths::name(&gcc)));
    let others = [
        format!("/usr/include/c++/{major}").into(),
        gcc.join(format!("include/g++-v{major}")),
        gcc.join("include/c++"),
    ];
    if others.iter().chain([&usual]).any(|headers| host.real(headers).is_some()) {
        return None;
    }
    let headline = format!("GCC {major} has no C++ headers, so clang will find no <cmath>");
    let cause =
        format!("clang takes the newest GCC, {}, and there is no {}", show(&gcc), show(&usual));
    let package = format!("libstdc++-{major}-dev");
    let help = machine.install(&[(&package, "libstdc++-devel")]);
    Some(Finding::new(ID, Warning, usual, headline).detail(cause).help(help))
}

fn tools(machine: &Machine<'_>) -> Outcome {
    if !machine.host.is_live() {
        return ("not checked: nothing under a sysroot is run".into(), Vec::new());
    }
    let own = match Toolchain::find() {
        Ok(own) => own,
        Err(error) => return (format!("not checked: {}", show(error.message())), Vec::new()),
    };
    let [cmake, ninja, c, cxx] =
        [&own.cmake, &own.ninja, &own.c, &own.cxx].map(|tool| tool.is_found.then_some(&*tool.path));
    let git = crate::sys::environment::find_program("git");
    let tool = |name, variable, packages, found| Tool { name, variable, packages, found };
    let tools = [
        tool("cc", Some("CC"), ("gcc", "gcc"), c),
        tool("c++", Some("CXX"), ("g++", "gcc-c++"), cxx),
        tool("cmake", Some("CMAKE"), ("cmake", "cmake"), cmake),
        tool("ninja", None, ("ninja-build", "ninja-build"), ninja),
        tool("git", None, ("git", "git"), git.as_deref()),
    ];

    let (mut working, mut missing, mut findings) = (Vec::new(), Vec::new(), Vec::new());
    let mut warn =
        |headline, help| findings.push(Finding::new(ID, Warning, "", headline).help(help));
    for tool in &tools {
        let chosen = tool.variable.and_then(|name| Some((name, machine.variable(name)?)));
        match (tool.found.map(describe), chosen) {
            (Some(Ok(description)), _) => working.push(description),
            (None, None) => missing.push(tool),
            (Some(Err(cause)), None) => warn(
                format!("{} does not work: {cause}", tool.name),
                machine.install(&[tool.packages]),
            ),
            (_, Some((name, value))) => warn(
                format!("{name} names no program that works: {}", show(value)),
                format!("unset {name}"),
            ),
        }
    }
    if let Err(error) = crate::sys::trace::check() {
        let severity = if cmake.is_some() { Warning } else { Note };
        let headline = format!("builds cannot be traced with seccomp: {}", error.message());
        let effect = "so a build's result is not shared, and `build --deny-warnings` fails";
        let help = "build on Linux 5.9 or later, outside any sandbox that intercepts system calls";
        findings.push(Finding::new(ID, severity, "", headline).detail(effect).help(help));
    }
    if !missing.is_empty() {
        let names = some_of(missing.iter().map(|tool| tool.name), tools.len());
        let packages: Vec<_> = missing.iter().map(|tool| tool.packages).collect();
        findings.push(
            Finding::new(ID, Note, "", format!("this machine lacks {names}"))
                .detail("only source stacks and test suites need them")
                .help(machine.install(&packages)),
        );
    }
    (if working.is_empty() { "none".into() } else { working.join(", ") }, findings)
}

/// Its name and version.
fn describe(program: &Path) -> Result<String, String> {
    let name = show(program.file_name().unwrap_or_default());
    let banner = Invocation::new(program).arg("--version").output(TIME_LIMIT);
    let banner = banner.map_err(|cause| show(cause.to_string()))?;
    let is_version = |word: &&str| {
        word.contains('.') && word.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
    };
    let version = banner.lines().next().and_then(|line| line.split([' ', '-']).find(is_version));
    Ok(version.map_or(name.clone(), |version| format!("{name} {version}")))
}
