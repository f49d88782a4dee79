//! One component from its sources to its installed files.

use std::path::{Path, PathBuf};

use super::mirror::Mirror;
use super::step::{Runner, Step};
use super::{Budget, Commands, INSTALL_PREFIX, audit};
use crate::build::recipe::{Compiler, Project, Recipe};
use crate::build::source::SourceFiles;
use crate::format::digest::Digest;
use crate::format::listing::{self, Content, Entry};
use crate::format::report::some_of;
use crate::format::setting::Name;
use crate::model::toolchain::Toolchain;
use crate::sys::paths::{self, show};
use crate::sys::progress::{Event, Phase, Progress};
use crate::sys::store::{self, Store};
use crate::sys::walk::{self, FileType};
use crate::sys::{Blame, Error, Result, files};
use crate::testing::bundle::{self, Bundle};
use crate::testing::diagnosis;

/// Configure never reads these, so an edit to one needs only Ninja.
const COMPILED: [&str; 14] =
    ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "inc", "def", "td", "hip", "cl", "ll", "S"];

pub struct Build<'a> {
    pub recipe: &'a Recipe,
    pub project: &'a Project,
    pub commands: Commands,
    pub toolchain: &'a Toolchain,
    /// Of the host's tools.
    pub toolchain_digest: Digest,
    pub sources: &'a [(&'a Name, SourceFiles)],
    /// The files of all that it needs, each with the root that holds it.
    pub needs: Vec<(&'a Path, Entry)>,
    pub store: &'a Store,
    pub budget: &'a Budget,
    /// Where the evidence of a failure goes.
    pub bundle: PathBuf,
    pub progress: Progress<'a>,
}

/// A step that failed, and the bundle that holds its evidence.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    pub bundle: Option<PathBuf>,
}

impl Build<'_> {
    /// Builds, and moves what was installed to `tree`.
    pub fn install(&self, tree: &Path) -> Result<()> {
        let mut runner = self.configured()?;
        let destination = self.commands.workspace.destination();
        files::remove(&destination)?;
        self.compile(&mut runner)?;
        let step = self.require_success(runner.run(
            "install",
            self.commands.install(),
            self.commands.install(),
        )?)?;
        let prefix = destination.join(&INSTALL_PREFIX[1..]);
        fs_err::create_dir_all(&prefix)?;
        fs_err::rename(&prefix, tree)?;
        let strays =
            walk::walk_all(&destination)?.into_iter().filter(|(_, kind)| *kind != FileType::Folder);
        let strays: Vec<String> = strays.map(|(path, _)| show(Path::new("/").join(path))).collect();
        match strays.is_empty() {
            false => Err({
                let error =
                    Error::fault(format!("it installs outside the prefix: {}", some_of(strays, 5)));
                let help = "give those files a relative DESTINATION, or switch them off under [cmake.defines]";
                self.fault(&step, error.help(help))
            }),
            true => Ok(()),
        }
    }

    pub(super) fn compile(&self, runner: &mut Runner<'_>) -> Result<()> {
        self.announce(Phase::Building);
        for target in Commands::targets(self.project) {
            let name = if target == "all" { "build" } else { target };
            self.require_success(runner.build_target(&self.commands, name, target)?)?;
        }
        Ok(())
    }

    pub(super) fn announce(&self, doing: Phase<'_>) {
        (self.progress)(Event::Phase { subject: self.recipe.name.as_str(), doing });
    }

    /// Takes the build folder, brings it up to date and configures it if need be.
    pub(super) fn configured(&self) -> Result<Runner<'_>> {
        let workspace = &self.commands.workspace;
        let lock = self.store.lock(workspace.name(), || self.announce(Phase::WaitingForBuild))?;
        let mut runner = Runner { build: self, lock, share: self.budget.join()? };
        self.check_inputs()?;
        for folder in [workspace.temporary(), workspace.home()] {
            files::remove(&folder)?;
            fs_err::create_dir_all(&folder)?;
        }
        store::touch(&workspace.root);
        self.toolchain.search_path.make_stand_ins(&workspace.stand_ins())?;

        let tools = self.tools_digest();
        let is_new = !self.is_marked("tools", tools) || !workspace.build().exists();
        if is_new {
            files::remove(&workspace.state("configured"))?;
            self.store.discard(&workspace.build())?;
            fs_err::create_dir_all(workspace.build())?;
            self.mark("tools", tools)?;
        }
        let configuration = self.configuration_digest();
        let cache = workspace.build().join("CMakeCache.txt");
        let mut is_configured = self.is_marked("configured", configuration) && cache.exists();
        // From here until configure has passed, a run that is cut short leaves nothing to trust.
        files::remove(&workspace.state("configured"))?;
        is_configured &= !self.update_copies(!is_configured, is_new)?;
        if !is_configured {
            self.announce(Phase::Configuring);
            // A cache would remember a define that is gone, or a package that was not found.
            files::remove(&cache)?;
            files::remove(&workspace.build().join("CTestTestfile.cmake"))?;
            files::remove(&workspace.logs())?;
            let step = self.require_success(runner.configure()?)?;
            let leak = audit::host_rocm(workspace, &self.toolchain.search_path)?;
            if let Some(message) = leak.or_else(|| audit::output(self.project, &step.log)) {
                return Err(self.fault(&step, message));
            }
        }
        self.mark("configured", configuration)?;
        Ok(runner)
    }

    fn check_inputs(&self) -> Result<()> {
        let list = self.project.subdir.join("CMakeLists.txt");
        for (_, index) in self.sources.iter().filter(|(name, _)| **name == self.project.source) {
            if !index.files.iter().any(|entry| entry.path == list) {
                let error = Error::fault(format!("{} does not exist", show(index.root.join(list))));
                return Err(error.help("`subdir` names the project's folder in the source"));
            }
        }
        let has_clang = self.needs.iter().any(|(_, entry)| entry.path == Path::new("bin/clang"));
        if self.project.cmake.compiler == Compiler::Staged && !has_clang {
            let cause =
                "its compiler is the staged clang, and nothing that it needs installs bin/clang";
            return Err(Error::fault(cause).help("add llvm to `needs`"));
        }
        Ok(())
    }

    /// Returns whether an edit that the project had made to its copies was undone.
    fn update_copies(&self, sweep: bool, is_new: bool) -> Result<bool> {
        let workspace = &self.commands.workspace;
        let update = |folder: &Path, record: &str, entries, may_link| {
            let mirror = Mirror { folder, record: &workspace.state(record), entries, may_link };
            if sweep {
                mirror.sweep()?;
            }
            mirror.update()
        };
        let needs = self.needs.iter().map(|(root, entry)| (*root, entry)).collect();
        let mut has_undone = update(&workspace.needs(), "needs", needs, is_new)?;
        for (name, index) in self.sources {
            let entries = index.entries().collect();
            has_undone |=
                update(&workspace.source(name), &format!("source-{name}"), entries, false)?;
        }
        Ok(has_undone)
    }

    fn source_files(&self) -> impl Iterator<Item = &Entry> {
        self.sources.iter().flat_map(|(_, index)| &index.files)
    }

    /// What shapes object files and Ninja does not track. If it changes, the folder starts afresh.
    fn tools_digest(&self) -> Digest {
        let needs = || self.needs.iter().map(|(_, entry)| entry);
        let is_program = |entry: &Entry| {
            paths::parent(&entry.path).iter().any(|folder| folder == "bin" || folder == "libexec")
        };
        let has_programs = needs().any(is_program);
        let is_tool = |entry: &&Entry| {
            let name = paths::name(&entry.path);
            is_program(entry) || name.ends_with(".bc") || (has_programs && name.contains(".so"))
        };
        // Through a link that is turned elsewhere, a file can seem to grow older.
        let links = self
            .source_files()
            .chain(needs())
            .filter(|entry| matches!(entry.content, Content::Link { .. }));
        let variables: Vec<_> =
            self.project.cmake.env.iter().map(|(name, value)| (&name.0, &value.0)).collect();
        Digest::of_value(&(
            self.toolchain_digest,
            listing::digest_of(needs().filter(is_tool).chain(links)),
            variables,
        ))
    }

    /// All that configure may have read.
    fn configuration_digest(&self) -> Digest {
        let is_read = |entry: &&Entry| {
            let name = paths::name(&entry.path).to_lowercase();
            let is_compiled = entry
                .path
                .extension()
                .is_some_and(|end| COMPILED.iter().any(|known| end == *known));
            !is_compiled || name.contains("version") || name.contains("config")
        };
        let names: Vec<&[u8]> =
            self.source_files().map(|entry| paths::bytes(&entry.path)).collect();
        let read = listing::digest_of(
            self.source_files().filter(is_read).chain(self.needs.iter().map(|(_, entry)| entry)),
        );
        let cmake = &self.project.cmake;
        Digest::of_value(&(
            self.commands.configure().script(),
            Digest::of(names.join(&0)),
            read,
            &cmake.expect,
            &cmake.reject,
        ))
    }

    fn is_marked(&self, name: &str, digest: Digest) -> bool {
        files::read_text(&self.commands.workspace.state(name), 100)
            .is_ok_and(|text| text == digest.to_string())
    }

    fn mark(&self, name: &str, digest: Digest) -> Result<()> {
        files::replace(&self.commands.workspace.state(name), digest.to_string().as_bytes(), 0o644)
    }

    pub(super) fn require_success(&self, step: Step) -> Result<Step> {
        if step.is_success {
            return Ok(step);
        }
        // People edit their checkout, not the build's copy of it.
        let mut error = diagnosis::first_error(&step.log);
        for (name, index) in self.sources {
            let copy = self.commands.workspace.source(name).join("");
            error = error.replace(&*copy.to_string_lossy(), &index.root.join("").to_string_lossy());
        }
        let mut failure = Error::fault(format!("{} failed\n{error}", step.name));
        if error.contains(&format!(" {INSTALL_PREFIX}")) {
            failure = failure.help("the project writes straight to CMAKE_INSTALL_PREFIX; put $ENV{DESTDIR} in front of it");
        }
        Err(self.fault(&step, failure))
    }

    /// Adds the step's evidence to `error`.
    fn fault(&self, step: &Step, error: Error) -> Error {
        let bundle = self.keep_evidence(step, &error.to_string());
        let fault = Error::of(Fault { message: error.message(), bundle }).blaming(Blame::Subject);
        error.advice().into_iter().fold(fault, Error::help)
    }

    /// A bundle that cannot be written must not hide the failure that it is about.
    pub(super) fn keep_evidence(&self, step: &Step, message: &str) -> Option<PathBuf> {
        let warn = |error: &Error| {
            (self.progress)(Event::Warning(&format!(
                "no failure bundle for {}: {error}",
                self.recipe.name
            )))
        };
        self.write_bundle(step, message).inspect_err(warn).ok()
    }

    fn write_bundle(&self, step: &Step, message: &str) -> Result<PathBuf> {
        let workspace = &self.commands.workspace;
        let mut bundle = Bundle::begin(&self.bundle)?;
        bundle.add_text("error.txt", format!("{message}\n"))?;
        bundle.add_repro(&step.command, &self.commands.hidden)?;
        let cmake = [
            "CMakeCache.txt",
            "CMakeFiles/CMakeConfigureLog.yaml",
            "CMakeFiles/CMakeOutput.log",
            "CMakeFiles/CMakeError.log",
        ];
        for log in files::list(&workspace.logs())
            .into_iter()
            .chain(cmake.map(|name| workspace.build().join(name)))
        {
            bundle.add_log(paths::name(&log), &log)?;
        }
        // Clang writes the reproducer of a crash to the temporary folder.
        bundle.add_files("tmp", &workspace.temporary(), |_| true)?;
        bundle.add_files("build", &workspace.build(), |path| {
            bundle::is_intermediate(path) && !path.starts_with(".needs")
        })?;
        bundle.finish()
    }
}
