//! The exact defines, environment and commands of one component. `plan` shows what `build` runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::compile::{self, STAGE_VARIABLE};
use super::launcher::Launcher;
use super::workspace::Workspace;
use crate::build::recipe::{Compiler, DebugInfo, Project, Recipe, Stack, separator_of};
use crate::cmake::driver;
use crate::model::manifest::INSTALL_PREFIX;
use crate::model::toolchain::{Toolchain, python_user_base};
use crate::sys::environment::Variables;
use crate::sys::process::Invocation;
use crate::sys::script::Script;
use crate::sys::{Result, files, paths};

const LAUNCHER_VARIABLES: [&str; 2] = ["CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER"];

#[derive(Clone)]
pub struct Commands {
    pub(super) cmake: PathBuf,
    pub(super) ninja: PathBuf,
    launcher: Option<PathBuf>,
    /// What the component's folder is called in the files that it makes.
    mapped_root: String,
    pub(super) source: PathBuf,
    pub(super) workspace: Workspace,
    /// The recipe's, with its placeholders filled in.
    pub(super) script: Option<OsString>,
    /// For C and for C++.
    pub(super) compilers: Vec<Compiling>,
    /// Those that every compiler gets, as shell text.
    pub(super) shared_flags: OsString,
    pub(super) defines: BTreeMap<String, OsString>,
    pub(super) variables: Variables,
    /// Those of `variables` that the recipe sets.
    pub(super) recipe_variables: Vec<(OsString, OsString)>,
    /// For the launcher: set, and never shown.
    pub(super) hidden: Variables,
}

/// A compiler and its flags, as shell text.
#[derive(Clone)]
pub(super) struct Compiling {
    pub program: PathBuf,
    pub flags: OsString,
}

fn cmake_list(items: impl IntoIterator<Item = impl Into<OsString>>) -> OsString {
    items.into_iter().map(Into::into).collect::<Vec<_>>().join(";".as_ref())
}

/// A path inside a string of flags, which CMake hands to a shell.
fn as_flag(path: &Path) -> OsString {
    let mark = if paths::quote(path).starts_with('\'') { "\"" } else { "" };
    [mark.as_ref(), path.as_os_str(), mark.as_ref()].into_iter().collect()
}

impl Commands {
    /// The child that runs [`Self::configure`], or with a target [`Self::build`].
    pub(super) fn driver(&self, stage: &Path, build: Option<(&str, usize)>) -> Invocation {
        let child = if build.is_some() { self.in_build_step(stage) } else { self.in_build(stage) };
        let child = child.arg(driver::SUBCOMMAND).arg(&self.workspace.root).arg(&self.source);
        let build =
            build.map(|(target, jobs)| [format!("--target={target}"), format!("--jobs={jobs}")]);
        child.args(build.into_iter().flatten()).args(self.define_words())
    }

    pub fn new(
        stack: &Stack,
        recipe: &Recipe,
        project: &Project,
        toolchain: &Toolchain,
        workspace: &Workspace,
        launcher: Option<&Launcher>,
    ) -> Result<Self> {
        workspace.check_path()?;
        let mut this = Self {
            cmake: toolchain.cmake.path.clone(),
            ninja: toolchain.ninja.path.clone(),
            launcher: launcher.map(|launcher| launcher.program.clone()),
            mapped_root: format!("/stage/{}", recipe.name),
            source: workspace
                .source(&project.source)
                .components()
                .chain(project.subdir.components())
                .collect(),
            workspace: workspace.clone(),
            script: None,
            compilers: Vec::new(),
            shared_flags: OsString::new(),
            defines: BTreeMap::new(),
            variables: Variables::new(),
            recipe_variables: Vec::new(),
            hidden: launcher.map(|launcher| launcher.variables.clone()).unwrap_or_default(),
        };
        this.isolate(toolchain);
        this.choose_compilers(stack, project, toolchain);
        for (name, value) in stack.shared_defines(project).chain(&project.cmake.defines) {
            let value = this.expand(&value.0, project, name.0.contains("_FLAGS"));
            this.define_from_recipe(&name.0, value);
        }
        for (name, value) in &project.cmake.env {
            this.recipe_variables
                .push((name.0.clone().into(), this.expand(&value.0, project, false)));
        }
        this.variables.extend(this.recipe_variables.clone());
        this.script = project.script.as_ref().map(|text| this.expand(text, project, false));
        Ok(this)
    }

    fn define(&mut self, name: &str, value: impl Into<OsString>) {
        self.defines.insert(name.into(), value.into());
    }

    /// The component sees what it needs, the system's own packages, and nothing else.
    fn isolate(&mut self, toolchain: &Toolchain) {
        let (workspace, search_path) = (self.workspace.clone(), &toolchain.search_path);
        let needs = workspace.needs();
        for (name, value) in [
            ("CMAKE_BUILD_TYPE", "Release"),
            ("CMAKE_INSTALL_PREFIX", INSTALL_PREFIX),
            ("CMAKE_INSTALL_LIBDIR", "lib"),
            ("CMAKE_INSTALL_RPATH", "$ORIGIN;$ORIGIN/../lib"),
            ("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON"),
            ("CMAKE_FIND_USE_PACKAGE_REGISTRY", "OFF"),
            ("CMAKE_FIND_USE_SYSTEM_PACKAGE_REGISTRY", "OFF"),
            ("CMAKE_EXPORT_NO_PACKAGE_REGISTRY", "ON"),
            ("FETCHCONTENT_FULLY_DISCONNECTED", "ON"),
        ] {
            self.define(name, value);
        }
        self.define("CMAKE_MAKE_PROGRAM", &toolchain.ninja.path);
        self.define("CMAKE_PREFIX_PATH", &needs);
        self.define("ROCM_PATH", &needs);
        let ignored = search_path.ignored_folders();
        if !ignored.is_empty() {
            self.define("CMAKE_IGNORE_PATH", cmake_list(ignored));
            self.define("CMAKE_IGNORE_PREFIX_PATH", cmake_list(&search_path.rocm_roots));
        }

        let path = [workspace.first_on_path(), needs.join("bin")]
            .into_iter()
            .chain(search_path.path_with(&workspace.stand_ins()));
        let settings: [(&str, OsString); 14] = [
            ("PATH", paths::join_list(path)),
            ("HOME", workspace.home().into()),
            ("TMPDIR", workspace.temporary().into()),
            ("ROCM_PATH", needs.clone().into()),
            (
                "PKG_CONFIG_PATH",
                paths::join_list(
                    ["lib/pkgconfig", "share/pkgconfig"].map(|folder| needs.join(folder)),
                ),
            ),
            ("CMAKE", self.cmake.clone().into()),
            ("CMAKE_PREFIX_PATH", "".into()),
            ("LC_ALL", "C".into()),
            ("TZ", "UTC".into()),
            ("SOURCE_DATE_EPOCH", files::FIXED_TIME.as_secs().to_string().into()),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            // For a project that runs a ccache of its own: direct mode misses a shadowing header.
            ("CCACHE_NODIRECT", "1".into()),
            // A project that clones while configuring fails at once, not only when the network is down.
            ("GIT_ALLOW_PROTOCOL", "none".into()),
            ("GIT_CEILING_DIRECTORIES", workspace.root.clone().into()),
        ];
        self.variables.extend(settings.map(|(name, value)| (name.into(), value)));
        self.variables.extend(python_user_base());
    }

    fn choose_compilers(&mut self, stack: &Stack, project: &Project, toolchain: &Toolchain) {
        let mut shared = OsString::from("-ffile-prefix-map=");
        shared.push(as_flag(&self.workspace.root));
        shared.push(format!("={}", self.mapped_root));
        shared.push(match stack.debug_info {
            DebugInfo::None => "",
            DebugInfo::LineTables => " -g1",
            DebugInfo::Full => " -g",
        });
        let staged = self.workspace.needs().join("bin");
        for (language, host, name) in [
            ("C", &toolchain.c, "clang"),
            ("CXX", &toolchain.cxx, "clang++"),
            ("ASM", &toolchain.c, "clang"),
        ] {
            let (compiler, own) = match project.cmake.compiler {
                Compiler::Host => (host.path.clone(), &host.flags[..]),
                Compiler::Staged => (staged.join(name), &[][..]),
            };
            let flags: Vec<OsString> = own.iter().map(Into::into).chain([shared.clone()]).collect();
            let flags = flags.join(" ".as_ref());
            self.define(&format!("CMAKE_{language}_COMPILER"), &compiler);
            self.define(&format!("CMAKE_{language}_FLAGS"), &flags);
            if language != "ASM" {
                self.compilers.push(Compiling { program: compiler, flags });
            }
        }
        if project.cmake.compiler == Compiler::Staged {
            self.define("CMAKE_HIP_COMPILER", staged.join("clang++"));
            self.define("CMAKE_HIP_FLAGS", &shared);
        }
        self.shared_flags = shared;
        LAUNCHER_VARIABLES.iter().for_each(|name| self.define(name, self.workspace.launcher()));
    }

    /// What a build runs, in order.
    pub fn all(&self, project: &Project, jobs: usize) -> Vec<Invocation> {
        if let Some(script) = self.run_script(jobs) {
            return vec![script];
        }
        let builds = Self::targets(project).map(|target| self.build(target, jobs));
        [self.configure()].into_iter().chain(builds).chain([self.install()]).collect()
    }

    /// `commands` are ours, and so share a folder and most of their environment.
    pub fn by_hand(&self, commands: &[Invocation], starts_empty: bool) -> String {
        let (mut script, workspace) = (Script::default(), &self.workspace);
        script.name_work_folder(&workspace.root);
        if starts_empty {
            script.empty_folder(&workspace.build(), Some(paths::name(&workspace.needs())));
        }
        script.empty_folder(&workspace.destination(), None);
        let mut folder = workspace.build();
        if self.script.is_some() {
            script.make_folder(&workspace.installed());
            folder.clone_from(&self.source);
        }
        script.add_group(&folder, &self.variables, commands);
        script.text().into()
    }

    /// It also maps the build's paths for a sub-build that has a toolchain file of its own.
    pub(super) fn launcher_script(&self) -> String {
        let mut map = OsString::from("-ffile-prefix-map=");
        map.extend([self.workspace.root.as_os_str(), "=".as_ref(), self.mapped_root.as_ref()]);
        let (map, by_hand) = (paths::quote(map), paths::quote_all(&self.launcher));
        format!(
            "#!/bin/sh\ncase \"$*\" in *{map}*) ;; *) set -- \"$@\" {map} ;; esac\n\
             [ -z \"${STAGE_VARIABLE}\" ] || exec \"${STAGE_VARIABLE}\" {} -- \"$@\"\n\
             exec {by_hand} \"$@\"\n",
            compile::SUBCOMMAND
        )
    }

    /// A recipe's flags and search folders add to ours; its other defines replace ours.
    fn define_from_recipe(&mut self, name: &str, value: OsString) {
        let bare = name.split(':').next().unwrap_or(name);
        match (self.defines.remove(bare), separator_of(bare)) {
            (Some(ours), Some(separator)) => {
                self.define(bare, [ours, value].join(separator.as_ref()))
            }
            (Some(_), None) => self.define(bare, value),
            (None, _) => self.define(name, value),
        }
    }

    /// Fills in `@NEEDS@`, `@BUILD@`, `@SOURCE@` and `@SOURCE:name@`.
    fn expand(&self, text: &str, project: &Project, is_flags: bool) -> OsString {
        let workspace = &self.workspace;
        let mut places = vec![
            ("@NEEDS@".to_owned(), workspace.needs()),
            ("@BUILD@".to_owned(), workspace.build()),
            ("@SOURCE@".to_owned(), workspace.source(&project.source)),
        ];
        places.extend(
            project.reads.keys().map(|name| (format!("@SOURCE:{name}@"), workspace.source(name))),
        );
        let former = project.former_sources.iter().filter(|name| !project.reads.contains_key(name));
        places.extend(
            former.map(|name| (format!("@SOURCE:{name}@"), workspace.source(&project.source))),
        );
        let value = |path: PathBuf| if is_flags { as_flag(&path) } else { path.into() };
        paths::fill(
            text,
            &places.into_iter().map(|(word, path)| (word, value(path))).collect::<Vec<_>>(),
        )
    }

    fn invocation(&self) -> Invocation {
        self.in_build(&self.cmake)
    }

    /// A program in the build's folder and environment.
    pub(super) fn in_build(&self, program: impl Into<OsString>) -> Invocation {
        Invocation::new(program).variables(self.variables.clone()).folder(self.workspace.build())
    }

    pub(super) fn define_words(&self) -> impl Iterator<Item = OsString> {
        self.defines.iter().map(|(name, value)| paths::assignment(format!("-D{name}"), value))
    }

    /// Same argument order as the cmake crate, so that `plan` shows what runs.
    pub fn configure(&self) -> Invocation {
        let command = self.invocation().arg(&self.source).arg("-B").arg(self.workspace.build());
        command.args(["-G", "Ninja"]).args(self.define_words())
    }

    pub fn build(&self, target: &str, jobs: usize) -> Invocation {
        let command = self.in_build_step(&self.cmake).arg("--build").arg(self.workspace.build());
        command.args(["--target", target, "--config", "Release", "--", "-j", &jobs.to_string()])
    }

    /// As [`Self::in_build`], and a sub-build's CMake gets [`Self::sub_build_settings`].
    pub(super) fn in_build_step(&self, program: impl Into<OsString>) -> Invocation {
        let mut command = self.in_build(program);
        let variables = command.variables.get_or_insert_default();
        let launchers = LAUNCHER_VARIABLES.map(|name| (name, self.workspace.launcher()));
        let settings = ("CMAKE_TOOLCHAIN_FILE", self.workspace.sub_build_settings());
        for (name, file) in launchers.into_iter().chain([settings]) {
            variables.entry(name.into()).or_insert(file.into());
        }
        command
    }

    /// A sub-build gets none of our defines. These keep it reproducible, and off the host's ROCm.
    pub(super) fn sub_build_settings(&self) -> OsString {
        let mut text = OsString::from(
            "add_compile_options([==[$<$<COMPILE_LANGUAGE:C,CXX,ASM,HIP>:-ffile-prefix-map=",
        );
        // A `>` would end the generator expression.
        let root = paths::bytes(&self.workspace.root).split(|byte| *byte == b'>');
        text.push(paths::from_bytes(&root.collect::<Vec<_>>().join(&b"$<ANGLE-R>"[..])));
        text.push(format!("={}>]==])\n", self.mapped_root));
        for (name, value) in
            self.defines.iter().filter(|(name, _)| name.starts_with("CMAKE_IGNORE_"))
        {
            text.extend([
                format!("list(APPEND {name} [==[").as_ref(),
                value.as_os_str(),
                "]==])\n".as_ref(),
            ]);
        }
        text
    }

    /// Prints the command of each job that building `target` may run.
    pub(super) fn list_jobs(&self, target: &str) -> Invocation {
        self.in_build(&self.ninja).args(["-t", "commands", target])
    }

    /// Only this step has DESTDIR: a sub-build that installs into the build folder must not see it.
    pub fn install(&self) -> Invocation {
        let mut command = self.invocation().arg("--install").arg(self.workspace.build());
        command
            .variables
            .get_or_insert_default()
            .insert("DESTDIR".into(), self.workspace.destination().into());
        command
    }

    /// The targets to build, in order.
    pub(super) fn targets(project: &Project) -> impl Iterator<Item = &str> {
        project.cmake.targets.iter().map(|target| target.0.as_str()).chain(["all"])
    }
}
