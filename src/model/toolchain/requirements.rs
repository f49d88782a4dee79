//! What a stack needs of the host, checked all at once before any long work.

use std::fmt;

use serde::Deserialize;

use super::{Tool, Toolchain};
use crate::format::setting::Word;
use crate::sys::parallel;
use crate::sys::paths::{quote_all, show};
use crate::sys::process::Invocation;

/// Something of the host that a build needs, and the packages that bring it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Requirement {
    pub tool: Option<Word>,
    pub header: Option<Word>,
    pub pkg_config: Option<Word>,
    pub python_module: Option<Word>,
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

#[derive(Debug)]
pub struct Missing(Vec<Requirement>);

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
    let mut missing: Vec<_> =
        absent.map(|(tool, apt, dnf)| Requirement::tool(&show(&tool.path), apt, dnf)).collect();
    let verdicts = parallel::map(stated, 8, |_, one| is_met(toolchain, one));
    for (requirement, is_met) in stated.iter().zip(verdicts) {
        if !is_met && !missing.contains(requirement) {
            missing.push((*requirement).clone());
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Missing(missing)) }
}

fn is_met(toolchain: &Toolchain, requirement: &Requirement) -> bool {
    let succeeds = |command| toolchain.ask(command).is_ok();
    let includes = |compiler: &Tool, language: &str, header: &str| {
        succeeds(compiler.command().args([
            "-E",
            "-o",
            "/dev/null",
            "-include",
            header,
            "-x",
            language,
            "/dev/null",
        ]))
    };
    match requirement {
        Requirement { tool: Some(tool), .. } => toolchain.search_path.find(&tool.0).is_some(),
        Requirement { header: Some(header), .. } => {
            includes(&toolchain.c, "c", &header.0) || includes(&toolchain.cxx, "c++", &header.0)
        }
        Requirement { pkg_config: Some(name), .. } => {
            succeeds(Invocation::new("pkg-config").args(["--exists", &name.0]))
        }
        Requirement { python_module: Some(name), .. } => succeeds(
            Invocation::new("python3")
                .args(["-B", "-c", "import sys; __import__(sys.argv[1])", &name.0])
                .folder("/"),
        ),
        _ => true,
    }
}

impl std::error::Error for Missing {}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subjects: Vec<&str> = self.0.iter().flat_map(Requirement::subjects).collect();
        write!(f, "this machine lacks what the stack needs: {}", subjects.join(", "))?;
        let mut line = |lead: &str, of: fn(&Requirement) -> Option<&str>| {
            let packages: std::collections::BTreeSet<&str> =
                self.0.iter().filter_map(of).flat_map(str::split_whitespace).collect();
            if packages.is_empty() {
                Ok(())
            } else {
                write!(f, "\n  {lead} {}", quote_all(packages))
            }
        };
        line("Debian, Ubuntu: sudo apt-get install", |one| Some(&one.apt.as_ref()?.0))?;
        line("Fedora, RHEL:   sudo dnf install", |one| Some(&one.dnf.as_ref()?.0))?;
        line("and on either:  python3 -m pip install", |one| Some(&one.pip.as_ref()?.0))
    }
}
