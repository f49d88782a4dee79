//! The findings of a watched command: what it took from the host's ROCm, and what was not seen.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::load_log::{Kind, LoadLog, Observed, Seen};
use super::watch::Watch;
use crate::format::prose::some_of;
use crate::model::elf::Soname;
use crate::model::rocm;
use crate::report::{Finding, RuleId, Severity};
use crate::sys::Result;
use crate::sys::paths::{self, show};

const RULE: RuleId = RuleId::HostRocm;
const ALWAYS_REPORTED: [Kind; 2] = [Kind::SecondCopy, Kind::Unwatched];

pub fn unwatched(program: &Path, cause: &str) -> Finding {
    let headline = format!("what {} loaded was not watched", show(program));
    Finding::new(RULE, Severity::Warning, program, headline)
        .detail(cause)
        .help("use --isolate to keep /opt/rocm out of its reach")
}

/// `names` are those of the processes that were still running when the command ended.
pub fn outlived(program: &Path, names: &[String]) -> Finding {
    let names = some_of(names.iter().map(show), 5);
    let headline = format!("{} ended, and left children running: {names}", show(program));
    Finding::new(RULE, Severity::Warning, program, headline)
        .detail("what they load from now on is not watched")
        .help("let the command wait for its children")
}

impl Watch<'_> {
    pub fn is_host_rocm(&self, seen: &Seen) -> bool {
        let is_named = |path| rocm::is_library(&Soname::of_file(path));
        let is_installed = || self.others.is_installed(&seen.opened, &seen.real);
        match seen.kind {
            Kind::SecondCopy | Kind::Unwatched => false,
            Kind::Program => is_installed(),
            _ if self.drivers.contains(&Soname::of_file(&seen.opened).stem()) => false,
            Kind::Library | Kind::Blocked => {
                is_installed() || is_named(&seen.opened) || is_named(&seen.real)
            }
        }
    }

    /// The findings of each test that has any, by its identity. Other processes' are under "".
    pub fn findings_by_test(&self, log: &LoadLog) -> Result<BTreeMap<String, Vec<Finding>>> {
        let mut by_test: BTreeMap<String, Observed> = BTreeMap::new();
        let is_reported =
            |seen: &Seen| ALWAYS_REPORTED.contains(&seen.kind) || self.is_host_rocm(seen);
        for seen in log.read(is_reported)?.all {
            by_test.entry(seen.test.clone()).or_default().all.insert(seen);
        }
        Ok(by_test.into_iter().map(|(id, own)| (id, self.findings(&own))).collect())
    }

    /// One finding for each file of a host's ROCm, but none for what such a file brought along.
    pub fn findings(&self, observed: &Observed) -> Vec<Finding> {
        let mut leaks: Vec<&Seen> =
            observed.all.iter().filter(|seen| self.is_host_rocm(seen)).collect();
        let libraries = || leaks.iter().filter(|seen| seen.kind == Kind::Library);
        let leaked: Vec<&Path> = libraries().map(|seen| seen.opened.as_path()).collect();
        let is_first_hand = |seen: &&Seen| !leaked.contains(&&*seen.asker);
        // Keep a finding when libraries of the host load each other in a cycle.
        if libraries().any(is_first_hand) {
            leaks.retain(is_first_hand);
        }
        leaks.dedup_by_key(|seen| (seen.kind, &seen.real));
        leaks.extend(observed.all.iter().filter(|seen| ALWAYS_REPORTED.contains(&seen.kind)));
        leaks.dedup_by_key(|seen| (seen.kind, &seen.real, &seen.opened));
        let mut findings: Vec<Finding> =
            leaks.iter().map(|seen| self.finding(seen, observed)).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    fn finding(&self, seen: &Seen, observed: &Observed) -> Finding {
        let (name, real) = (Soname::of_file(&seen.opened), show(&seen.real));
        match seen.kind {
            Kind::Library => {
                let headline = format!("{name} came from the host's ROCm: {real}");
                let folder = show(paths::quote(paths::parent(&seen.real)));
                self.load_finding(RULE, Severity::Error, seen, headline).help(format!(
                    "`stage verify` names the cause; \
                     if the library is your own, pass --allow {folder}"
                ))
            }
            Kind::Blocked => self
                .load_finding(RULE, Severity::Note, seen, format!("{name} was kept out: {real}"))
                .help("the load is optional; add the library to the stack if you need it"),
            Kind::Program => {
                // The command itself may be a program of the host's ROCm, on purpose.
                let was_named = observed.first_program.as_ref() == Some(&seen.real);
                let severity = if was_named { Severity::Warning } else { Severity::Error };
                let headline = format!("a program of the host's ROCm ran: {real}");
                Finding::new(RULE, severity, &seen.real, headline)
                    .help(format!("add {name} to the tree, or hide the host's ROCm with --isolate"))
            }
            Kind::SecondCopy => self.second_copy(seen),
            Kind::Unwatched => unwatched(
                &seen.real,
                &format!("ld.so cannot align the thread-local variables of {name} while it audits"),
            ),
        }
    }

    fn second_copy(&self, seen: &Seen) -> Finding {
        let [first, second] = [&seen.opened, &seen.real].map(|file| show(self.short_name(file)));
        let headline = format!("one process loaded two copies of a library: {first} and {second}");
        self.load_finding(RuleId::MixedVersions, Severity::Warning, seen, headline).help(
            "each copy has its own state, and a call can reach either; \
             keep one, and make the other a link to it",
        )
    }

    /// Says who asked for a library, and how ld.so came to it.
    pub fn load_finding(
        &self,
        rule: RuleId,
        severity: Severity,
        seen: &Seen,
        headline: String,
    ) -> Finding {
        let asker = self.short_name(&seen.asker);
        let mut who = String::from("asked for it");
        // The probe is ours, and its name would tell nothing.
        if seen.asker != seen.program && !self.home.has(&seen.program) {
            who += &format!(", in the program {}", show(self.short_name(&seen.program)));
        }
        let how = format!("ld.so found it through {}", seen.way);
        Finding::new(rule, severity, &asker, headline).about(&asker, who).detail(how)
    }

    /// Relative to the tree if it is the tree's.
    fn short_name(&self, file: &Path) -> PathBuf {
        let folder = paths::parent(file).canonicalize().ok();
        let real = folder.zip(file.file_name()).map(|(folder, name)| folder.join(name));
        let real = real.as_deref().unwrap_or(file);
        real.strip_prefix(&self.tree.root).unwrap_or(real).into()
    }
}
