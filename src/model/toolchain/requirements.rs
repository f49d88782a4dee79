//! What a stack needs of the host, checked all at once before any long work.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;

use super::{Tool, Toolchain};
use crate::format::setting::Word;
use crate::format::toml_file::TomlFile;
use crate::model::version::Version;
use crate::sys::paths::{quote_all, show};
use crate::sys::process::Invocation;
use crate::sys::{Result, parallel};

/// Prints a module's version, as it or its distribution states it.
const MODULE_VERSION: &str = "import sys, importlib.metadata as m
name = sys.argv[1]
print(getattr(__import__(name), '__version__', None) or m.version(name))";

/// Something of the host that a build needs, and the packages that bring it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Requirement {
    pub tool: Option<Word>,
    pub header: Option<Word>,
    pub pkg_config: Option<Word>,
    pub python_module: Option<Word>,
    pub min_version: Option<Version>,
    pub apt: Option<Word>,
    pub dnf: Option<Word>,
    pub pip: Option<Word>,
}

impl Requirement {
    pub fn tool(name: &str, apt: &str, dnf: &str) -> Self {
        let word = |text: &str| Some(Word(text.into()));
        Self { tool: word(name), apt: word(apt), dnf: word(dnf), ..Self::default() }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        let keys = [&self.tool, &self.header, &self.pkg_config, &self.python_module];
        keys.into_iter().flatten().map(|word| word.0.as_str())
    }
}

/// Checks the `[[requires]]` of `file`.
pub fn check_requirements(file: &TomlFile, all: &[Requirement]) -> Result<()> {
    for (index, requirement) in all.iter().enumerate() {
        let message = if requirement.subjects().count() != 1 {
            "a requirement has one of `tool`, `header`, `pkg-config` and `python-module`"
        } else if requirement.header.is_some() && requirement.min_version.is_some() {
            "a header has no version; require its library with `pkg-config`"
        } else {
            continue;
        };
        return Err(file.error_at(&["requires", &index.to_string()], message));
    }
    Ok(())
}

/// Each requirement that is not met, with the version that the host has instead.
#[derive(Debug)]
pub struct Missing(Vec<(Requirement, Option<Version>)>);

/// `for_cmake` adds the tools that every CMake build needs.
pub fn check(
    toolchain: &Toolchain,
    for_cmake: bool,
    stated: &[&Requirement],
) -> Result<(), Missing> {
    let Toolchain { cmake, ninja, c, cxx, .. } = toolchain;
    let basics = [
        (cmake, "cmake", "cmake"),
        (ninja, "ninja-build", "ninja-build"),
        (c, "gcc", "gcc"),
        (cxx, "g++", "gcc-c++"),
    ];
    let absent = basics.iter().filter(|(tool, ..)| for_cmake && !tool.is_found);
    let mut missing: Vec<_> = absent
        .map(|(tool, apt, dnf)| (Requirement::tool(&show(&tool.path), apt, dnf), None))
        .collect();
    let verdicts = parallel::map(stated, 8, |_, one| match &one.min_version {
        None => is_present(toolchain, one).then_some(()).ok_or(None),
        Some(least) => match version(toolchain, one) {
            Some(found) if found.is_at_least(least) => Ok(()),
            found => Err(found),
        },
    });
    for (requirement, verdict) in stated.iter().zip(verdicts) {
        let unmet = verdict.err().map(|found| ((*requirement).clone(), found));
        missing.extend(unmet.filter(|unmet| !missing.contains(unmet)));
    }
    if missing.is_empty() { Ok(()) } else { Err(Missing(missing)) }
}

fn python(script: &str, argument: &Word) -> Invocation {
    Invocation::new("python3").args(["-B", "-c", script, &argument.0]).folder("/")
}

fn is_present(toolchain: &Toolchain, requirement: &Requirement) -> bool {
    let succeeds = |command| toolchain.ask(command).is_ok();
    let includes = |compiler: &Tool, language: &str, header: &str| {
        let command = compiler.command().args(["-E", "-o", "/dev/null", "-include", header]);
        succeeds(command.args(["-x", language, "/dev/null"]))
    };
    match requirement {
        Requirement { tool: Some(tool), .. } => toolchain.search_path.find(&tool.0).is_some(),
        Requirement { header: Some(header), .. } => {
            includes(&toolchain.c, "c", &header.0) || includes(&toolchain.cxx, "c++", &header.0)
        }
        Requirement { pkg_config: Some(name), .. } => {
            succeeds(Invocation::new("pkg-config").args(["--exists", &name.0]))
        }
        Requirement { python_module: Some(name), .. } => {
            succeeds(python("import sys; __import__(sys.argv[1])", name))
        }
        _ => true,
    }
}

fn version(toolchain: &Toolchain, requirement: &Requirement) -> Option<Version> {
    let question = match requirement {
        // `CMAKE` may name another one than the first on the PATH.
        Requirement { tool: Some(tool), .. } if tool.0 == "cmake" => {
            toolchain.cmake.command().arg("--version")
        }
        Requirement { tool: Some(tool), .. } => {
            Invocation::new(toolchain.search_path.find(&tool.0)?).arg("--version")
        }
        Requirement { pkg_config: Some(name), .. } => {
            Invocation::new("pkg-config").args(["--modversion", &name.0])
        }
        _ => python(MODULE_VERSION, requirement.python_module.as_ref()?),
    };
    Version::find_in(&toolchain.ask(question).ok()?)
}

impl std::error::Error for Missing {}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(requirement, found): &(Requirement, Option<Version>)| {
            let mut text: String = requirement.subjects().collect();
            text.extend(requirement.min_version.iter().map(|least| format!(" {least} or newer")));
            text.extend(found.iter().map(|found| format!(" (it has {found})")));
            text
        };
        let subjects: Vec<String> = self.0.iter().map(describe).collect();
        write!(f, "this machine lacks what the stack needs: {}", subjects.join(", "))?;
        let mut line = |lead: &str, of: fn(&Requirement) -> Option<&Word>| {
            let named = self.0.iter().filter_map(|(requirement, _)| of(requirement));
            let packages = BTreeSet::from_iter(named.flat_map(|word| word.0.split_whitespace()));
            if packages.is_empty() {
                Ok(())
            } else {
                write!(f, "\n  {lead} {}", quote_all(packages))
            }
        };
        line("Debian, Ubuntu: sudo apt-get install", |one| one.apt.as_ref())?;
        line("Fedora, RHEL:   sudo dnf install", |one| one.dnf.as_ref())?;
        line("Python:         python3 -m pip install", |one| one.pip.as_ref())
    }
}
