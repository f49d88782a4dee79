use std::path::{Path, PathBuf};
use std::time::Duration;

use super::prelude::*;
use crate::sys::files;
use crate::sys::process::Invocation;

const NAME: &str = "build-tools";
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub const CHECK: Check = Check {
    topic: Topic {
        name: NAME,
        finds: "a compiler or build tool that is missing or does not start",
        why: "Prebuilt stacks, `stage run` and `stage smoke` need none of them, so a missing one is \
              a note. Source stacks and CMake suites need them all. Under `--sysroot` they are \
              looked for and not run.",
        fix: "install the packages that the finding names.",
    },
    run,
};

struct Tool {
    /// Any of these will do.
    names: &'static [&'static str],
    /// The variable that names another.
    variable: Option<&'static str>,
    /// In Debian, and in Fedora.
    packages: (&'static str, &'static str),
}

const TOOLS: [Tool; 5] = [
    Tool { names: &["cc"], variable: Some("CC"), packages: ("gcc", "gcc") },
    Tool { names: &["c++"], variable: Some("CXX"), packages: ("g++", "gcc-c++") },
    Tool { names: &["cmake"], variable: None, packages: ("cmake", "cmake") },
    Tool { names: &["ninja", "make"], variable: None, packages: ("ninja-build", "ninja-build") },
    Tool { names: &["git"], variable: None, packages: ("git", "git") },
];

fn run(machine: &Machine<'_>) -> Outcome {
    let (mut found, mut missing, mut findings) = (Vec::new(), Vec::new(), Vec::new());
    for tool in &TOOLS {
        let chosen = tool.variable.and_then(|name| Some((name, machine.variable(name)?.to_str()?)));
        // Such a variable may hold a launcher or flags too.
        let named = chosen.and_then(|(_, value)| value.split_whitespace().next());
        let program = match named {
            Some(name) => find(machine, name),
            None => tool.names.iter().find_map(|name| find(machine, name)),
        };
        let fault = match (program.map(|program| describe(machine, &program)), named) {
            (Some(Ok(description)), _) => {
                found.push(description);
                continue;
            }
            (None, None) => {
                missing.push(tool);
                continue;
            }
            (Some(Err(cause)), _) => cause,
            (None, Some(name)) => format!("there is no program {}", show(name)),
        };
        let help =
            chosen.map_or(machine.install(&[tool.packages]), |(name, _)| format!("unset {name}"));
        let headline =
            format!("{} does not work: {fault}", chosen.map_or(tool.names[0], |(name, _)| name));
        findings.push(Finding::new(NAME, Warning, "", headline).help(help));
    }
    if !missing.is_empty() {
        let names = some_of(missing.iter().map(|tool| tool.names[0]), TOOLS.len());
        let packages: Vec<_> = missing.iter().map(|tool| tool.packages).collect();
        findings.push(
            Finding::new(NAME, Note, "", format!("this machine lacks {names}"))
                .detail("only source stacks and CMake suites need them")
                .help(machine.install(&packages)),
        );
    }
    (if found.is_empty() { "none".into() } else { found.join(", ") }, findings)
}

fn find(machine: &Machine<'_>, name: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| machine.host.locate(path).is_some_and(|disk| files::is_executable(&disk));
    let folders = if name.contains('/') { vec![Path::new(".")] } else { machine.entries("PATH") };
    folders.into_iter().flat_map(|folder| std::path::absolute(folder.join(name))).find(is_program)
}

/// Its name and version.
fn describe(machine: &Machine<'_>, program: &Path) -> Result<String, String> {
    let name = show(program.file_name().unwrap_or_default());
    if !machine.host.is_live() {
        return Ok(name);
    }
    let banner = Invocation::new(program).arg("--version").output(TIME_LIMIT);
    let banner = banner.map_err(|cause| show(cause.to_string()))?;
    let is_version = |word: &&str| {
        word.contains('.') && word.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
    };
    let version = banner.lines().next().and_then(|line| line.split([' ', '-']).find(is_version));
    Ok(version.map_or(name.clone(), |version| format!("{name} {version}")))
}
