//! The host's build tools: where they are, and what they are for the cache key.

pub mod requirements;
pub mod search_path;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::format::digest::Digest;
use crate::sys::process::Invocation;
use crate::sys::{Result, environment, files, parallel};
use search_path::SearchPath;

/// The cmake and cc crates want a target. Nothing is cross-compiled, so it is the host's.
pub fn triple() -> String {
    format!("{}-unknown-linux-gnu", std::env::consts::ARCH)
}

#[derive(Debug)]
pub struct Toolchain {
    pub search_path: SearchPath,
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
    fn locate(search_path: &SearchPath, names: &[PathBuf]) -> Self {
        let found = names.iter().find_map(|name| search_path.find(name));
        Self {
            is_found: found.is_some(),
            path: found.unwrap_or_else(|| names[0].clone()),
            flags: Vec::new(),
        }
    }

    /// `CC` and `CXX` mean what they mean to cargo; a ccache in front of the compiler is dropped.
    fn compiler(search_path: &SearchPath, variable: &str, default: &str) -> Self {
        let Some(setting) = environment::setting(variable) else {
            return Self::locate(search_path, &[default.into()]);
        };
        let mut build = cc::Build::new();
        build
            .cpp(variable == "CXX")
            .target(&triple())
            .host(&triple())
            .opt_level(0)
            .debug(false)
            .out_dir(environment::temporary());
        build
            .cargo_metadata(false)
            .cargo_warnings(false)
            .cargo_output(false)
            .no_default_flags(true);
        let name = build
            .try_get_compiler()
            .map_or_else(|_| setting.clone().into(), |tool| tool.path().to_owned());
        let flags = setting.split_whitespace().skip_while(|word| name.as_os_str() != *word).skip(1);
        Self { flags: flags.map(Into::into).collect(), ..Self::locate(search_path, &[name]) }
    }

    pub fn command(&self) -> Invocation {
        Invocation::new(&self.path).args(&self.flags)
    }
}

impl Toolchain {
    pub fn find() -> Result<Self> {
        let search_path = SearchPath::survey()?;
        let cmake = environment::get("CMAKE").unwrap_or_else(|| "cmake".into());
        Ok(Self {
            cmake: Tool::locate(&search_path, &[cmake.into()]),
            ninja: Tool::locate(&search_path, &["ninja".into(), "ninja-build".into()]),
            c: Tool::compiler(&search_path, "CC", "cc"),
            cxx: Tool::compiler(&search_path, "CXX", "c++"),
            search_path,
        })
    }

    /// Runs a tool as a build would: on the build's `PATH`, and with nothing else set.
    pub fn ask(&self, command: Invocation) -> Result<String> {
        let path = crate::sys::paths::join_list(&self.search_path.path);
        let mut variables: environment::Variables =
            [("PATH".into(), path), ("LC_ALL".into(), "C".into())].into();
        variables.extend(python_user_base());
        command.variables(variables).output(Duration::from_secs(120))
    }

    /// Where it was found. That is part of a build's record.
    pub fn places(&self) -> String {
        let tools =
            [&self.cmake, &self.ninja, &self.c, &self.cxx].map(|tool| tool.path.as_os_str());
        let modules = python_user_base().map(|(_, base)| base);
        crate::sys::paths::quote_all(tools.into_iter().chain(modules.as_deref()))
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

/// `pip install --user` puts modules below the caller's home, and the build has its own.
pub fn python_user_base() -> Option<(OsString, OsString)> {
    let base = environment::get("PYTHONUSERBASE")
        .map(PathBuf::from)
        .or_else(|| Some(environment::home()?.join(".local")))?;
    base.join("lib").is_dir().then(|| ("PYTHONUSERBASE".into(), base.into()))
}
