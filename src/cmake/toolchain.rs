//! The host's build tools: where they are, and what they are for the cache key.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::surroundings::Surroundings;
use crate::digest::Digest;
use crate::sys::process::Invocation;
use crate::sys::{environment, files, parallel};

/// The cmake and cc crates want a target. Nothing is cross-compiled, so it is the host's.
pub(super) fn triple() -> String {
    format!("{}-unknown-linux-gnu", std::env::consts::ARCH)
}

#[derive(Debug)]
pub struct Toolchain {
    pub(super) surroundings: Surroundings,
    pub cmake: Tool,
    pub ninja: Tool,
    pub c: Tool,
    pub cxx: Tool,
}

#[derive(Debug)]
pub struct Tool {
    /// Only a name, if it was not found.
    pub path: PathBuf,
    /// What `CC="gcc -m64"` adds.
    pub flags: Vec<String>,
    pub is_found: bool,
}

impl Tool {
    fn locate(surroundings: &Surroundings, names: &[PathBuf]) -> Self {
        let found = names.iter().find_map(|name| surroundings.find(name));
        Self {
            is_found: found.is_some(),
            path: found.unwrap_or_else(|| names[0].clone()),
            flags: Vec::new(),
        }
    }

    /// `CC` and `CXX` mean what they mean to cargo; a ccache in front of the compiler is dropped.
    fn compiler(surroundings: &Surroundings, variable: &str, default: &str) -> Self {
        let Some(setting) = environment::setting(variable) else {
            return Self::locate(surroundings, &[default.into()]);
        };
        let mut build = cc::Build::new();
        build
            .cpp(variable == "CXX")
            .target(&triple())
            .host(&triple())
            .opt_level(0)
            .debug(false)
            .out_dir(std::env::temp_dir());
        build
            .cargo_metadata(false)
            .cargo_warnings(false)
            .cargo_output(false)
            .no_default_flags(true);
        let name = build
            .try_get_compiler()
            .map_or_else(|_| setting.clone().into(), |tool| tool.path().to_owned());
        let flags = setting.split_whitespace().skip_while(|word| name.as_os_str() != *word).skip(1);
        Self { flags: flags.map(Into::into).collect(), ..Self::locate(surroundings, &[name]) }
    }

    pub(super) fn command(&self) -> Invocation {
        Invocation::new(&self.path).args(&self.flags)
    }
}

impl Toolchain {
    pub fn find() -> io::Result<Self> {
        let surroundings = Surroundings::survey()?;
        let cmake = environment::get("CMAKE").unwrap_or_else(|| "cmake".into());
        Ok(Self {
            cmake: Tool::locate(&surroundings, &[cmake.into()]),
            ninja: Tool::locate(&surroundings, &["ninja".into(), "ninja-build".into()]),
            c: Tool::compiler(&surroundings, "CC", "cc"),
            cxx: Tool::compiler(&surroundings, "CXX", "c++"),
            surroundings,
        })
    }

    /// Runs a tool as a build would: on the build's `PATH`, and with nothing else set.
    pub(super) fn ask(&self, command: Invocation) -> io::Result<String> {
        let path = crate::sys::paths::join_list(&self.surroundings.path);
        let mut variables =
            environment::Variables::from([("PATH".into(), path), ("LC_ALL".into(), "C".into())]);
        variables.extend(super::commands::python_user_base());
        command.variables(variables).output(Duration::from_secs(120))
    }

    /// What of the host shapes a build's bytes. It holds no path, so that machines can share results.
    pub fn identity(&self) -> Vec<(&'static str, String)> {
        let version_of = |command: Invocation| command.arg("--version");
        let questions = [
            ("cmake", version_of(self.cmake.command())),
            ("C compiler", version_of(self.c.command())),
            ("C++ compiler", version_of(self.cxx.command())),
            ("linker", version_of(Invocation::new("ld"))),
            ("C library", Invocation::new("getconf").arg("GNU_LIBC_VERSION")),
        ];
        let mut identity = parallel::map(&questions, questions.len(), |_, (name, question)| {
            let answer = self.ask(question.clone()).unwrap_or_default();
            (*name, answer.lines().next().unwrap_or("missing").to_owned())
        });

        identity.push(("processor", std::env::consts::ARCH.into()));
        // A wrapper script can change and keep its version.
        let content = |tool: &Tool| {
            (files::read(&tool.path, 8 * files::MEGABYTE).ok().map(Digest::of), tool.flags.clone())
        };
        identity.push((
            "compiler drivers",
            Digest::of_value(&[&self.c, &self.cxx].map(content)).to_string(),
        ));
        identity
    }
}
