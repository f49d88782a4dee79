//! Running the command with one tree or mix, as `stage run` would, and judging how it ended.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::Files;
use super::folder::Folder;
use super::journal::{Journal, Verdict};
use crate::format::digest::Digest;
use crate::inspect::verify;
use crate::model::environment::variables::Changes;
use crate::model::host::Host;
use crate::report::{Finding, RuleId, Severity};
use crate::runner::run::{Harness, Options};
use crate::runner::virtual_gpu::{Driver, VirtualGpu};
use crate::store::Store;
use crate::sys::Result;
use crate::sys::paths::show;
use crate::sys::process::{self, Ending, Finished, Invocation};
use crate::sys::progress::{Event, Phase, Progress};

/// As for `git bisect run`.
const CANNOT_BE_TESTED: Ending = Ending::Exited(125);
/// The rules that say that a file does not load, or would load something of the host.
const LOADING: [RuleId; 9] = [
    RuleId::Symlink,
    RuleId::SonameLink,
    RuleId::Lib64,
    RuleId::Runpath,
    RuleId::Dlopen,
    RuleId::HostRocm,
    RuleId::HostLibrary,
    RuleId::Unresolved,
    RuleId::Symbol,
];
/// ld.so's words. Only they tell of a program outside the tree that does not fit a mix.
const REFUSALS: [&str; 3] =
    ["error while loading shared libraries: ", "symbol lookup error: ", " not found (required by "];
const LINES_SHOWN: usize = 10;

/// The command, and how it is run.
pub struct Check {
    pub words: Vec<OsString>,
    pub virtual_gpus: Vec<VirtualGpu>,
    /// A tree passes only if this many runs do.
    pub repeat: usize,
    pub limit: Option<Duration>,
    /// Folders whose ROCm libraries are the user's own.
    pub allow: Vec<PathBuf>,
}

/// What is wrong with loading the two ends themselves. In a mix, that is no excuse for a failure.
pub struct Ends {
    faults: BTreeSet<String>,
    is_refused: bool,
}

pub struct Trials<'a> {
    check: &'a Check,
    pub store: &'a Store,
    pub progress: Progress<'a>,
    folder: Folder,
    pub journal: Journal,
}

impl Check {
    /// A script or a program that has been edited asks another question.
    pub(super) fn digest(&self) -> Result<Digest> {
        let named = self.words.iter().map(Path::new).filter(|word| word.is_file());
        let contents = Vec::from_iter(named.map(|file| Digest::of_file(file).ok()));
        let gpus = Vec::from_iter(self.virtual_gpus.iter().map(ToString::to_string));
        let folder = std::env::current_dir()?.into_os_string();
        let allowed = Vec::from_iter(self.allow.iter().map(|own| own.as_os_str()));
        let how = (gpus, folder, allowed, self.repeat, self.limit);
        Ok(Digest::of_value(&(&self.words, contents, how)))
    }
}

fn errors(findings: &[Finding]) -> impl Iterator<Item = String> {
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    errors.map(|finding| finding.headline().into())
}

impl<'a> Trials<'a> {
    pub fn new(
        check: &'a Check,
        store: &'a Store,
        folder: PathBuf,
        journal: Journal,
        progress: Progress<'a>,
    ) -> Self {
        Self { check, store, progress, folder: Folder::new(folder), journal }
    }

    /// The journal's verdict on `tried`.
    pub fn recall(&self, subject: &str, tried: Digest) -> Option<Verdict> {
        let verdict = self.journal.get(tried)?;
        if self.journal.is_old(tried) {
            self.tell(subject, &verdict, " (from an earlier run)");
        }
        Some(verdict)
    }

    /// As [`Self::judge`], unless the journal has a verdict.
    pub fn judge_once(
        &mut self,
        subject: &str,
        files: &Files,
        ends: Option<&Ends>,
    ) -> Result<Verdict> {
        if let Some(verdict) = self.recall(subject, files.digest()) {
            return Ok(verdict);
        }
        let verdict = self.judge(subject, files, ends)?;
        self.journal.add(files.digest(), verdict)
    }

    pub fn tell(&self, subject: &str, verdict: &Verdict, remark: &str) {
        let result = format!("{}{remark}", verdict.to_string().lines().next().unwrap_or_default());
        (self.progress)(Event::Done { subject, result: Some(&result) });
    }

    /// With `ends`, a failure counts only if `files` load as well as those do.
    pub fn judge(&mut self, subject: &str, files: &Files, ends: Option<&Ends>) -> Result<Verdict> {
        (self.progress)(Event::Phase { subject, doing: Phase::Running });
        let mut verdict = Verdict::Passes;
        for _ in 0..self.check.repeat {
            verdict = self.run(files)?;
            if !matches!(verdict, Verdict::Passes) {
                break;
            }
        }
        if let (Verdict::Fails { is_refused, .. }, Some(ends)) = (&verdict, ends) {
            let refusal = (*is_refused && !ends.is_refused).then(|| "ld.so refuses it".to_owned());
            let faults = self.load_faults(files)?;
            if let Some(fault) = faults.difference(&ends.faults).next().cloned().or(refusal) {
                verdict = Verdict::Skipped { why: format!("it does not load: {fault}") };
            }
        }
        // The command may have died of the same Ctrl-C.
        process::check_interrupt()?;
        self.tell(subject, &verdict, "");
        Ok(verdict)
    }

    /// `failure` is the verdict on `bad`.
    pub fn ends(&mut self, good: &Files, bad: &Files, failure: &Verdict) -> Result<Ends> {
        let mut faults = self.load_faults(bad)?;
        faults.extend(self.load_faults(good)?);
        Ok(Ends { faults, is_refused: matches!(failure, Verdict::Fails { is_refused: true, .. }) })
    }

    fn harness<'h>(&mut self, files: &Files, host: &'h Host) -> Result<Harness<'h>> {
        self.folder.hold(files)?;
        let (store, allow) = (Some(self.store.root.clone()), self.check.allow.clone());
        Harness::new(&self.folder.root, host, &Options { store, allow, ..Options::default() })
    }

    fn load_faults(&mut self, files: &Files) -> Result<BTreeSet<String>> {
        let mut variables = self.harness(files, &Host::new(None)?)?.variables();
        let searched = variables.remove(OsStr::new("LD_LIBRARY_PATH")).unwrap_or_default();
        let host = Host::new(None)?.with_library_path(searched);
        let (select, ignore) = (LOADING.into(), vec![RuleId::NothingChecked]);
        let options = verify::Options { select, ignore, ..verify::Options::default() };
        Ok(errors(&verify::verify(&self.folder.root, &host, &options)?).collect())
    }

    fn run(&mut self, files: &Files) -> Result<Verdict> {
        let (check, host) = (self.check, Host::new(None)?);
        let harness = self.harness(files, &host)?;
        let command = Invocation { words: check.words.clone(), ..Invocation::default() };
        let gpus = &check.virtual_gpus;
        let driver = (!gpus.is_empty()).then(|| Driver::new(gpus, &harness.home)).transpose()?;
        let session = driver.as_ref().map(|own| own.session(&harness.variables())).transpose()?;
        let changes = session.as_ref().map_or_else(Changes::default, |own| own.changes().clone());
        let (Finished { ending, output, .. }, mut findings) =
            match harness.run(&command, &changes, check.limit.unwrap_or(Duration::MAX)) {
                // It may be a program of the tree, which the bad one has lost or cannot start.
                Err(error) if matches!(error.io_kind(), Some(NotFound | PermissionDenied)) => {
                    return Ok(Verdict::Fails { how: error.message(), is_refused: false });
                }
                ran => ran?,
            };
        if let Some(session) = session {
            findings.extend(session.finish(None)?.findings);
        }
        tracing::debug!("the command {ending}, and printed:\n{output}");
        let mut lines = Vec::from_iter((!ending.is_success()).then(|| format!("it {ending}")));
        lines.extend(errors(&findings));
        if lines.is_empty() {
            return Ok(Verdict::Passes);
        }
        lines.extend(process::last_lines(&output, LINES_SHOWN).lines().map(show));
        let how = lines.join("\n  ");
        Ok(match ending {
            CANNOT_BE_TESTED => Verdict::Skipped { why: how },
            _ => {
                Verdict::Fails { how, is_refused: REFUSALS.iter().any(|one| output.contains(one)) }
            }
        })
    }
}
