//! The error of a step that failed, and the bundle with its evidence.

use std::path::PathBuf;

use super::build::Build;
use super::step::Step;
use crate::cmake::diagnosis;
use crate::model::manifest::INSTALL_PREFIX;
use crate::report::bundle::{self, Bundle};
use crate::sys::progress::Event;
use crate::sys::{Blame, Error, Result, files, paths};

/// A step that failed, and the bundle that holds its evidence.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    pub bundle: Option<PathBuf>,
}

impl Build<'_> {
    pub(super) fn require_success(&self, step: Step) -> Result<Step> {
        if step.is_success {
            return Ok(step);
        }
        // Show paths in the user's checkout, not in the build's copy.
        let mut error = diagnosis::first_error(&step.log);
        for (name, index) in self.sources {
            let copy = self.commands.workspace.source(name).join("");
            error = error.replace(&*copy.to_string_lossy(), &index.root.join("").to_string_lossy());
        }
        let mut failure = Error::fault(format!("{} failed\n{error}", step.name));
        if [" ", " '", " `"].iter().any(|lead| error.contains(&format!("{lead}{INSTALL_PREFIX}"))) {
            failure = failure.help(match self.project.script {
                Some(_) => "the script writes straight to $PREFIX; put $DESTDIR in front of it",
                None => "the project writes straight to CMAKE_INSTALL_PREFIX; put $ENV{DESTDIR} in front of it",
            });
        }
        Err(self.fault(&step, failure))
    }

    /// Adds the step's evidence to `error`.
    pub(super) fn fault(&self, step: &Step, error: Error) -> Error {
        let bundle = self.keep_evidence(step, &error.to_string(), |bundle| self.add_left(bundle));
        let fault = Error::of(Fault { message: error.message(), bundle }).blaming(Blame::Subject);
        error.advice().into_iter().fold(fault, Error::help)
    }

    /// A bundle that cannot be written must not hide the failure that it is about.
    /// `add_files` adds the files that matter to this kind of step.
    pub(super) fn keep_evidence(
        &self,
        step: &Step,
        message: &str,
        add_files: impl FnOnce(&mut Bundle) -> Result<()>,
    ) -> Option<PathBuf> {
        let warn = |error: &Error| {
            (self.progress)(Event::Warning(&format!(
                "no failure bundle for {}: {error}",
                self.recipe.name
            )))
        };
        let write = || {
            let mut bundle = self.begin_bundle(step, message)?;
            add_files(&mut bundle)?;
            bundle.finish()
        };
        write().inspect_err(warn).ok()
    }

    fn begin_bundle(&self, step: &Step, message: &str) -> Result<Bundle> {
        let workspace = &self.commands.workspace;
        let mut bundle = Bundle::begin(&self.bundle)?;
        let defines =
            self.commands.defines.iter().map(|(name, value)| (name.into(), value.clone()));
        for variables in [&self.commands.variables, &self.commands.hidden, &defines.collect()] {
            bundle.keep_out(variables, Default::default());
        }
        bundle.keep_out_of(&step.command);
        bundle.add_text("error.txt", format!("{message}\n"))?;
        bundle.add_repro(&step.command, &self.commands.hidden)?;
        let cmake = [
            "CMakeCache.txt",
            "CMakeFiles/CMakeConfigureLog.yaml",
            "CMakeFiles/CMakeOutput.log",
            "CMakeFiles/CMakeError.log",
        ];
        for log in files::list(&workspace.logs())?
            .into_iter()
            .chain(cmake.map(|name| workspace.build().join(name)))
        {
            bundle.add_log(paths::name(&log), &log)?;
        }
        Ok(bundle)
    }

    fn add_left(&self, bundle: &mut Bundle) -> Result<()> {
        let workspace = &self.commands.workspace;
        // Clang writes the reproducer of a crash to the temporary folder.
        bundle.add_files("tmp", &workspace.temporary(), |_| true)?;
        bundle.add_files("build", &workspace.build(), |path| {
            bundle::is_intermediate(path) && !path.starts_with(".needs")
        })
    }
}
