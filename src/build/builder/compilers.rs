//! Which files make up each compiler of a build: what it reads to compile one line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::compile::{PLAN_VARIABLE, Plan, STAGE_VARIABLE, STEERING};
use super::step::Runner;
use crate::build::reads::interpreter;
use crate::cmake::cmake_cache::CMakeCache;
use crate::format::digest::Digest;
use crate::format::json;
use crate::store::Question;
use crate::sys::paths::show;
use crate::sys::{Result, files};

/// It changes with every package, and the libraries that it leads to are hashed themselves.
const LOADER_CACHE: &str = "/etc/ld.so.cache";

impl Runner<'_> {
    /// From now on, the build's plain compiles go through the launcher, if there is one.
    pub(super) fn use_launcher(&mut self) -> Result<()> {
        let (build, workspace) = (self.build, &self.build.commands.workspace);
        let enabled = self.compilers()?;
        let launcher = (!enabled.is_empty()).then(|| build.surroundings.launcher()).flatten();
        let Some(launcher) = launcher else { return Ok(()) };
        let mut plan = Plan {
            launcher: launcher.program.clone().into(),
            variables: launcher.settings(&workspace.temporary(), build.is_clean),
            compilers: Vec::new(),
            steering: STEERING.map(|name| build.commands.variables.get(OsStr::new(name)).cloned()),
        };
        for (compiler, ending) in enabled {
            let files = self.files_of(&compiler, ending)?;
            plan.compilers.extend(files.map(|files| (OsString::from(compiler), files)));
        }
        self.hidden.insert(STAGE_VARIABLE.into(), self.stage().into());
        self.hidden.insert(PLAN_VARIABLE.into(), json::compact(&plan).into());
        Ok(())
    }

    /// Each that the build may use, with the ending of its sources.
    fn compilers(&self) -> Result<Vec<(PathBuf, &'static str)>> {
        let commands = &self.build.commands;
        if commands.script.is_some() {
            let programs = commands.compilers.iter().map(|one| one.program.clone());
            return Ok(programs.zip(["c", "cpp"]).filter(|(path, _)| path.is_absolute()).collect());
        }
        let cache = CMakeCache::read(&commands.workspace.build())?;
        let enabled = [("C", "c"), ("CXX", "cpp")].into_iter().filter_map(|(language, ending)| {
            cache.get(&format!("CMAKE_{language}_FLAGS_RELEASE"))?;
            Some((cache.get(&format!("CMAKE_{language}_COMPILER"))?.into(), ending))
        });
        Ok(enabled.collect())
    }

    /// `None` if it cannot compile a line by itself, or is a script, which may treat each file its own way.
    fn files_of(&mut self, compiler: &Path, ending: &str) -> Result<Option<Digest>> {
        if interpreter(compiler).is_some() {
            return Ok(None);
        }
        let build = self.build;
        let source = build.commands.workspace.temporary().join("probe").with_extension(ending);
        files::write(&source, b"int probe;\n", 0o644)?;
        let command = build.commands.in_build(compiler).arg("-c").arg(&source);
        let command = command.arg("-o").arg(source.with_extension("o"));
        self.recorder.opened = Some(Default::default());
        let step = self.run("compiler", command.clone(), command)?;
        let mut opened = self.recorder.opened.take().unwrap_or_default();
        [step.log, source.with_extension("o"), source]
            .iter()
            .try_for_each(|own| files::remove(own))?;
        opened.retain(|path| path.is_file() && path != Path::new(LOADER_CACHE));

        let hashed = |path| (show(&path), build.surroundings.answer(&Question::Read(path)));
        let files: Vec<(String, String)> = opened.into_iter().map(hashed).collect();
        // Untraced, nothing tells which of its needs belong to the compiler.
        let needs = build.needs.iter().map(|(_, entry)| entry).filter(|_| !self.is_traced);
        let needs = crate::format::listing::digest_of(needs);
        let settings = (build.toolchain_digest, &build.commands.recipe_variables, needs);
        Ok(step.is_success.then(|| Digest::of_value(&(files, settings))))
    }
}
